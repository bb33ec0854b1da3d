package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/claim"
)

// told sums up each loss that is kept, newest first.
func (l *ledger) told() string {
	var lines []string
	for _, loss := range l.NodeLosses() {
		line := fmt.Sprintf("%s had %d %v %s:", loss.Node.Node, len(loss.Hosts), loss.Successors, loss.End)
		for takeover := range l.Takeovers(loss, "") {
			line += fmt.Sprintf(" %s>%s", takeover.Host.Name, takeover.To)
		}
		for c := range l.Untaken(loss, "") {
			line += " " + c.Name
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func (l *ledger) returns(node string) *ledger {
	l.t.Helper()
	l.do(Reenroll{l.by(node)})
	return l.do(Announce{l.by(node), profile})
}

func TestALossTellsWhichHostsTheNodeHadAndWhereTheyWentWhateverFollows(t *testing.T) {
	l := spread(t).fence("n1")
	equal(t, "before the fence is verified", l.told(), "")
	l.do(VerifyFence{l.by("n1")})
	equal(t, "once it is", l.told(), "n1 had 2 [] : a.test b.test")
	l.do(Want{second, "w"}).ignores(VerifyFence{l.by("n1")})
	equal(t, "after a request", l.told(), "n1 had 2 [{n2 1}] : b.test>n2 a.test")

	l.returns("n1").do(CreateHost{Host: imported, App: notes, Node: "n1"}, CompleteCreate{imported})
	const firstLoss = "n1 had 2 [{n2 1}] returned: b.test>n2 a.test"
	equal(t, "after the return, and a new host", l.told(), firstLoss)
	l.lose("n2").do(Want{second, "w"})
	equal(t, "after the successor's loss", l.told(), "n2 had 1 [{n1 1}] : b.test>n1\n"+firstLoss)

	restored, err := Restore(func(yield func(Record, error) bool) {
		for record := range l.Records() {
			yield(record, nil)
		}
	})
	equal(t, "the error of a restore", err, nil)
	equal(t, "from a snapshot", (&ledger{restored, t}).told(), l.told())
}

func TestTheHostsOfARemovedNodeAreFollowedToo(t *testing.T) {
	l := spread(t).lose("n1").do(RemoveNode{"n1", "id-n1"})
	equal(t, "after the removal", l.told(), "n1 had 2 [] removed: a.test b.test")
	l.do(Want{second, "w"}, Want{first, "w"})
	equal(t, "after requests", l.told(), "n1 had 2 [{n2 2}] removed: a.test>n2 b.test>n2")
}

func TestAHostThatWasOnItsWayIsCountedInTheLoss(t *testing.T) {
	l := spread(t).moveTo("n3", claim.Staging).lose("n1")
	equal(t, "the loss", l.told(), "n1 had 2 [{n2 1}] : b.test>n2 a.test")
}

func TestNoLossIsRecordedForAShutdownAnEmptyNodeOrBesideAnOldMember(t *testing.T) {
	l := spread(t)
	l.do(FenceNode{Node: l.by("n1"), Reason: ShutDown}, VerifyFence{l.by("n1")}, Want{second, "w"})
	equal(t, "a shutdown", l.told(), "")
	equal(t, "a node without hosts", spread(t).lose("n2").told(), "")
	l = spread(t)
	l.do(Announce{l.by("n3"), Profile{Understands: []uint32{RolloutRules}}}).lose("n1").do(Want{second, "w"})
	equal(t, "beside an old member", l.told(), "")
	equal(t, "its takeovers", l.takeovers.len(), 0)
}

func TestANodeThatFlapsPushesOutOnlyItsOwnLosses(t *testing.T) {
	l := spread(t).lose("n1").do(Want{second, "w"}).returns("n1").lose("n2").returns("n2")
	for range lossesKeptPerNode {
		l.lose("n1").returns("n1")
	}
	equal(t, "the losses", len(l.NodeLosses()), lossesKeptPerNode+1)
	equal(t, "the other node's is kept", strings.Contains(l.told(), "n2 had 1"), true)
	equal(t, "the takeovers of the dropped loss", l.takeovers.len(), 0)
}

func TestTheLossesOfAllNodesAreBounded(t *testing.T) {
	l, holder := deployed(t), "n1"
	for i := range lossesKept + 3 {
		next := fmt.Sprint("m", i)
		l.join(next, "east").lose(holder).do(Want{second, "w"}, RemoveNode{holder, "id-" + holder})
		holder = next
	}
	equal(t, "the losses", len(l.NodeLosses()), lossesKept)
	equal(t, "the takeovers", l.takeovers.len(), lossesKept)
	equal(t, "the first is kept", slices.ContainsFunc(l.NodeLosses(), func(loss NodeLoss) bool { return loss.Node.Node == "n1" }), false)
}

func TestTheLossOfManySleepersIsOneRecordAndChangesNoClaim(t *testing.T) {
	const sleepers = 100_000
	l := spread(t)
	pattern, s := *l.host(first), l.at(l.Meta().Index)
	end := s.claims.inPlace()
	for i := range sleepers - 2 {
		c := pattern
		c.Name, c.Serial = fmt.Sprintf("h%06d.test", i), uint64(1000+i)
		s.claims.put(c.Name, &c)
	}
	end()
	fenced, _, err := s.Apply(1000, ledgerTime, FenceNode{Node: l.by("n1"), Reason: ByOperator})
	equal(t, "the fence's error", err, nil)
	lost, changes, err := fenced.Apply(1001, ledgerTime, VerifyFence{l.by("n1")})
	equal(t, "the verification's error", err, nil)
	equal(t, "the hosts that changed", len(changes.Hosts), 0)
	equal(t, "the new records", len(slices.Collect(lost.Records()))-len(slices.Collect(fenced.Records())), 1)
	equal(t, "the hosts in it", len(slices.Collect(lost.Untaken(lost.NodeLosses()[0], ""))), sleepers)
}
