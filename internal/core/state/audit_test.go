package state

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"torpor/internal/core/access"
)

func noted(node, key, result string) NoteCalls {
	return NoteCalls{[]AuditEntry{{Node: node, Key: key, Result: result}}}
}

func TestACallHasOneEntryWhoseResultIsFinalAndOnlyItsNodes(t *testing.T) {
	l := enrolled(t).do(noted("n1", "a", ""), noted("n1", "b", "taken"), noted("n2", "a", "forged"), noted("n1", "a", "ok"))
	l.ignores(noted("n1", "a", ""), noted("n1", "a", "other"), noted("n1", "b", ""))
	want := []AuditEntry{{ID: 3, Node: "n2", Key: "a", Result: "forged"}, {ID: 2, Node: "n1", Key: "b", Result: "taken"}, {ID: 1, Node: "n1", Key: "a", Result: "ok"}}
	equal(t, "the trail", slices.Collect(l.Audit(math.MaxUint64)), want)
	equal(t, "the page before 3", slices.Collect(l.Audit(3)), want[1:])
	equal(t, "the page before 1", slices.Collect(l.Audit(1)), nil)

	worker, edge := Node{Name: "w", Roles: []string{Worker}}, Node{Name: "e", Roles: []string{Edge}}
	may := func(node Node, as string) bool { return l.MaySay(node, access.Grant{}, noted(as, "k", "")) == nil }
	equal(t, "who may", []bool{may(worker, "w"), may(worker, "n1"), may(edge, "e")}, []bool{true, false, false})
}

func TestTheTrailKeepsOnlyItsNewestEntries(t *testing.T) {
	var many NoteCalls
	for i := range AuditKept + 5 {
		many.Entries = append(many.Entries, AuditEntry{Key: fmt.Sprint(i)})
	}
	s, _, err := new(State).Apply(1, ledgerTime, many)
	kept := slices.Collect(s.Audit(math.MaxUint64))
	equal(t, "the error", err, nil)
	equal(t, "counts and ends", []int{len(kept), s.auditByKey.len(), int(kept[0].ID), int(kept[len(kept)-1].ID)}, []int{AuditKept, AuditKept, AuditKept + 5, 6})
}

func TestNotingCallsChangesNoEarlierState(t *testing.T) {
	const batch, batches = 40, 5
	states := []*State{{}}
	for round := range batches {
		var calls NoteCalls
		for i := range batch {
			// Each round ends the calls that the one before it began.
			calls.Entries = append(calls.Entries, AuditEntry{Key: fmt.Sprint(round, i), Result: "ok"}, AuditEntry{Key: fmt.Sprint(round+1, i)})
		}
		next, _, err := states[round].Apply(uint64(round+1), ledgerTime, calls)
		equal(t, "the error", err, nil)
		states = append(states, next)
	}
	for round, s := range states[1:] {
		kept := slices.Collect(s.Audit(math.MaxUint64))
		open := slices.DeleteFunc(slices.Clone(kept), func(e AuditEntry) bool { return e.Result != "" })
		all := (round + 2) * batch
		equal(t, "entries, rows, keys and open calls", []int{len(kept), s.audit.len(), s.auditByKey.len(), len(open)}, []int{all, all, all, batch})
		equal(t, "still private", s.audit.private || s.auditByKey.private, false)
	}
}
