package state

import (
	"testing"

	"torpor/internal/core/fault"
)

func (l *ledger) once(call Call, cmd Command, want fault.Code) *ledger {
	l.t.Helper()
	index := l.Meta().Index + 1
	next, _, err := l.ApplyOnce(index, ledgerTime, call, cmd)
	if fault.CodeOf(err) != want || next.Meta().Index != index {
		l.t.Fatalf("call %+v gave %v at index %d, want %q at %d", call, err, next.Meta().Index, want, index)
	}
	l.State = next
	return l
}

var addAcme, deleteAcme = AddAccount{"acme"}, DeleteAccount{"acme"}

func TestARepeatedCallGetsItsFirstOutcomeWhateverHasHappenedSince(t *testing.T) {
	refusal, success := Call{"a", 1, 1}, Call{"a", 2, 1}
	enrolled(t).once(refusal, deleteAcme, fault.NotFound).once(success, addAcme, "").once(success, addAcme, "").
		once(refusal, deleteAcme, fault.NotFound).do(deleteAcme).once(success, addAcme, "").refuses(fault.NotFound, deleteAcme)
}

func TestACallThatComesAfterItsProposerHasGoneOnIsNotApplied(t *testing.T) {
	enrolled(t).once(Call{"a", 5, 3}, RevokeToken{}, "").once(Call{"a", 2, 2}, addAcme, fault.Stale).
		// One that is still awaited may be overtaken, and its older floor lets nothing back in.
		once(Call{"a", 3, 1}, addAcme, "").once(Call{"a", 2, 2}, deleteAcme, fault.Stale).do(deleteAcme)
}

func TestEachNodeNumbersItsOwnCallsAndOnlyTheAwaitedOutcomesAreKept(t *testing.T) {
	l := enrolled(t).once(Call{"b", 1, 1}, addAcme, "").once(Call{}, addAcme, fault.Taken).once(Call{}, deleteAcme, "")
	for number := range uint64(20) {
		l.once(Call{"a", number + 1, number}, deleteAcme, fault.NotFound)
	}
	caller, _ := l.callers.get("a")
	equal(t, "outcomes", len(caller.Outcomes), 2)
	equal(t, "next calls", []uint64{l.NextCall("a"), l.NextCall("b"), l.NextCall("c")}, []uint64{21, 2, 1})
}

func TestARemovedNodesCallsAreForgottenAndNoneAppliesAgain(t *testing.T) {
	for _, remover := range []string{"id-n1", "id-n2"} {
		l := spread(t).once(Call{"id-n2", 1, 1}, addAcme, "").once(Call{remover, 2, 1}, RemoveNode{"n2", "id-n2"}, "").
			do(deleteAcme).once(Call{"id-n2", 1, 1}, addAcme, fault.Stale).refuses(fault.NotFound, deleteAcme)
		if caller, kept := l.callers.get("id-n2"); kept {
			t.Errorf("%+v is kept", caller)
		}
	}
}
