package claim

import (
	"testing"

	"torpor/internal/core/fault"
)

var earlierHolder = Holder{Node: holder.Node, Enrollment: holder.Enrollment - 1}

// withData is at point 1.5.
func withData() Claim {
	return must(must(serving.TakeEpoch(holder, "first")).CommitEpoch(holder, Position{1, 5}, 0, ""))
}

func TestEachAttemptGetsAFreshEpochAndARepeatGetsTheSame(t *testing.T) {
	c := must(withData().TakeEpoch(holder, "second"))
	unchanged(t, c)(c.TakeEpoch(holder, "second"))
	refused(t, c, fault.Stale)(c.TakeEpoch(earlierHolder, "third"))
	c = must(c.TakeEpoch(holder, "third"))
	if c.Attempt != 3 || c.Source != (Position{1, 5}) {
		t.Errorf("got %+v", c)
	}
}

func TestADeleteMayTakeAnEpochUntilItParks(t *testing.T) {
	deleting := must(must(serving.BeginDelete("d1", false, false)).TakeEpoch(holder, "recovery"))
	parked := must(deleting.Park(stopOf(deleting)))
	refused(t, parked, fault.Conflict)(parked.TakeEpoch(holder, "late"))
}

func TestOnlyTheNewestAttemptReplacesTheEpochThatItCameFrom(t *testing.T) {
	c := must(must(withData().TakeEpoch(holder, "second")).TakeEpoch(holder, "third"))
	refused(t, c, fault.Stale)(c.CommitEpoch(holder, Position{2, 1}, 1, ""))
	refused(t, c, fault.Stale)(c.CommitEpoch(holder, Position{4, 1}, 1, ""))
	refused(t, c, fault.Stale)(c.CommitEpoch(holder, Position{3, 1}, 0, ""))
	refused(t, c, fault.Stale)(c.CommitEpoch(earlierHolder, Position{3, 1}, 1, ""))
	c = must(must(c.CommitEpoch(holder, Position{3, 1}, 1, "")).Advance(holder, Position{3, 9}))
	unchanged(t, c)(c.CommitEpoch(holder, Position{3, 1}, 1, ""))
}

func TestAPositionNeverGoesBackOrAcrossEpochs(t *testing.T) {
	c := withData()
	unchanged(t, c)(c.Advance(holder, Position{1, 4}))
	refused(t, c, fault.Stale)(c.Advance(holder, Position{2, 9}))
	refused(t, c, fault.Stale)(c.Advance(earlierHolder, Position{1, 9}))
	if got := must(c.Advance(holder, Position{1, 9})).Source; got != (Position{1, 9}) {
		t.Errorf("got %s", got)
	}
}

func TestARestoreNeedsTheSlotAndNoFence(t *testing.T) {
	for _, c := range inEachTransition() {
		refused(t, c, fault.Conflict)(c.BeginRestore("x1", Position{1, 1}))
	}
	fenced := fencedAt(Fence{Generation: 1})
	refused(t, fenced, fault.Fenced)(fenced.BeginRestore("x1", Position{1, 1}))
	c := must(withData().BeginRestore("x1", Position{1, 1}))
	unchanged(t, c)(c.BeginRestore("x1", Position{1, 1}))
	refused(t, c, fault.FenceHeld)(c.Raise(Fence{Generation: 1}, false))
	refused(t, c, fault.Conflict)(c.BeginDelete("d1", false, false))
}

func TestARestoreIsCommittedOrAbandonedButNeverBoth(t *testing.T) {
	c := must(must(withData().BeginRestore("x1", Position{1, 1})).TakeEpoch(holder, "second"))
	refused(t, c, fault.Stale)(c.CommitEpoch(holder, Position{2, 1}, 1, "x0"))
	refused(t, c, fault.Stale)(c.AbandonRestore("x0", "why"))

	done := must(c.CommitEpoch(holder, Position{2, 1}, 1, "x1"))
	refused(t, done, fault.Stale)(done.AbandonRestore("x1", "why"))
	abandoned := must(c.AbandonRestore("x1", "why"))
	refused(t, abandoned, fault.Stale)(abandoned.CommitEpoch(holder, Position{2, 1}, 1, "x1"))
	if done.Transition != nil || done.Source.Epoch != 2 || abandoned.Source != c.Source || abandoned.GivenUp != "why" {
		t.Errorf("done: %+v\nabandoned: %+v", done, abandoned)
	}
	if again := must(abandoned.BeginRestore("x2", Position{1, 1})); again.GivenUp != "" {
		t.Errorf("the next restore begins with the failure %q", again.GivenUp)
	}
	if recovered := must(c.CommitEpoch(holder, Position{2, 1}, 1, "")); recovered.Transition != c.Transition {
		t.Error("an epoch of recovery ended the restore")
	}
}

func TestPointIDsAreReadAsTheyAreWritten(t *testing.T) {
	if got, err := ParsePosition(" " + Position{2, 17}.String() + "\r\n"); err != nil || got != (Position{2, 17}) {
		t.Errorf("got %v and %v", got, err)
	}
	for _, id := range []string{"", "2", "2.", ".1", "0.1", "1.0", "1.2.3", "-1.2", "a.b", "1.99999999999999999999"} {
		if _, err := ParsePosition(id); fault.CodeOf(err) != fault.Invalid {
			t.Errorf("%q gave %v", id, err)
		}
	}
}
