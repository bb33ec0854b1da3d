package claim

import (
	"testing"

	"torpor/internal/core/fault"
)

func movedAsleep(c Claim, to Holder, region string) Claim {
	c = must(must(c.BeginMove("m", to, region)).Cut("m", false))
	return must(c.Flip(stopOf(c)))
}

func TestACommitThatArrivesAfterTheHostHasLeftAndReturnedIsRefused(t *testing.T) {
	// The other node may have a copy of epoch 1, and go on with it without taking a number.
	tried, other := must(withData().TakeEpoch(holder, "second")), Holder{Node: "n2", Enrollment: 4}
	relocating := must(tried.BeginRelocation("r"))
	for _, away := range []Claim{movedAsleep(tried, other, "east"), must(relocating.HandOver(stopOf(relocating), other))} {
		back := movedAsleep(must(away.Advance(other, Position{1, 9})), holder, "east")
		refused(t, back, fault.Stale)(back.CommitEpoch(holder, Position{2, 1}, 1, ""))
		must(must(back.TakeEpoch(holder, "third")).CommitEpoch(holder, Position{3, 1}, 1, ""))
	}
}

func TestAHostThatLeavesItsRegionWithoutDataClearsItsFailedAttempts(t *testing.T) {
	c := movedAsleep(must(serving.TakeEpoch(holder, "first")), Holder{Node: "n2", Enrollment: 4}, "west")
	if want := (Duty{Kind: Clear, Region: "east", First: 1, Last: 1, Since: c.Version + 1}); !c.Has(want) {
		t.Errorf("the duties are %+v, without %+v", c.Duties, want)
	}
}
