package state

import (
	"slices"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func (l *ledger) leaves(want ...Remains) *ledger {
	l.t.Helper()
	if got := slices.Collect(l.Remains()); !slices.Equal(got, want) {
		l.t.Fatalf("the remains are %+v, want %+v", got, want)
	}
	return l
}

func TestARegionKeepsItsStore(t *testing.T) {
	enrolled(t).ignores(addRegion("east")).refuses(fault.Taken, AddRegion{"east", Store{"two", "s3://two"}})
}

func TestABatchOfPositionsPassesOverTheStaleOnes(t *testing.T) {
	l := deployed(t).woken(first).woken(second)
	ahead := claim.Position{Epoch: 1, Round: 7}
	l.do(NoteSaved{l.host(first).Holder, []Saved{
		{imported, ahead}, {HostRef{first.Name, "life-before"}, ahead}, {first, claim.Position{Epoch: 2, Round: 7}}, {second, ahead},
	}})
	if a, b := l.host(first).Source, l.host(second).Source; a != base || b != ahead {
		t.Errorf("the hosts are at %s and %s", a, b)
	}
}

func TestOnlyADeletedHostThatHadDataLeavesItForTheRetentionPeriod(t *testing.T) {
	// The others are remembered only for the writes that may still land.
	trace := Remains{Host: second, App: notes, Region: "east", Deleted: true, Until: ledgerTime.Add(lateWrites)}
	deployed(t).deleted(second, false).leaves(trace)
	trace.Purged = true
	deployed(t).woken(second).deleted(second, true).leaves(trace)
	l := deployed(t).woken(second)
	until := ledgerTime.Add(l.Retention(l.host(second)))
	l.deleted(second, false).leaves(Remains{Host: second, App: notes, Region: "east", Source: base, Deleted: true, Until: until}).
		do(Forget{second.Incarnation}, Forget{second.Incarnation}).leaves()
}

func TestAnUploadThatWasNeverCommittedLeavesRemainsToo(t *testing.T) {
	l := deployed(t)
	c := l.host(second)
	l.do(TakeEpoch{second, c.Holder, "first"}).deleted(second, false).
		leaves(Remains{Host: second, App: notes, Region: "east", Deleted: true, Until: ledgerTime.Add(l.Retention(c))})
}

func TestAHostIsCreatedOnUploadedDataOnlyUnderALiveReservation(t *testing.T) {
	create := CreateHost{Host: imported, App: notes, Source: base}
	reserved := Remains{Host: imported, App: notes, Region: "east", Until: ledgerTime.Add(time.Hour)}
	expired, elsewhere := reserved, reserved
	expired.Until, elsewhere.Region = ledgerTime, "west"
	deployed(t).refuses(fault.Stale, create)
	deployed(t).do(Reserve{expired}, Reserve{reserved}).refuses(fault.Stale, create).leaves(expired)
	deployed(t).do(Reserve{elsewhere}).refuses(fault.Stale, create).leaves(elsewhere)

	l := deployed(t).do(Reserve{reserved}, create, create).leaves()
	if c := l.do(TakeEpoch{imported, l.host(imported).Holder, "wake"}).host(imported); c.Source != base || c.Attempt != 2 {
		t.Errorf("got %+v", c)
	}
}

func TestARestoreIsListedAsATransitionUntilItEnds(t *testing.T) {
	l := deployed(t).woken(second)
	by := l.host(second).Holder
	for _, end := range []Command{
		AbandonRestore{second, "x1", "why"},
		CommitEpoch{second, by, claim.Position{Epoch: 2, Round: 1}, 1, "x1"},
	} {
		during := slices.Collect(l.do(BeginRestore{second, "x1", base}, TakeEpoch{second, by, "restore"}).InTransition())
		if after := slices.Collect(l.do(end).InTransition()); len(during) != 1 || len(after) != 0 {
			t.Errorf("%T: %d transitions before it, and %d after", end, len(during), len(after))
		}
	}
}
