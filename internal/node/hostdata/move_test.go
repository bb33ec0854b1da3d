package hostdata

import (
	"context"
	"fmt"
	"os"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
)

// flipTo takes a stopped host as far as its installing on the target.
func (r *rig) flipTo(target *rig) (id string) {
	id = ident.New()
	r.do(state.BeginMove{Host: ada, ID: id, Node: target.node}, state.Cut{Host: ada, ID: id, Probe: true})
	r.do(state.Flip{Host: ada, Stop: claim.Stop{By: r.self(), Fence: r.claim().TransitionFence(), Saved: r.Saved(r.claim())}})
	return id
}

func (r *rig) moveTo(target *rig) {
	r.flipTo(target)
	target.finishStop()
	d := target.data()
	r.must(d.LandAsleep(r.t.Context()))
	target.sleep(d)
}

// release gives up the node's copy of the epochs up to last.
func (r *rig) release(last uint64) {
	d := r.data()
	r.must(d.GiveUp(r.t.Context(), last))
	r.sleep(d)
}

func (r *rig) hasFolder() bool {
	_, err := os.Stat(r.host.Data())
	return err == nil
}

func TestAMovedHostBecomesTheTargetsOnlyWhenItLands(t *testing.T) {
	for _, region := range []string{"east", "west"} {
		t.Run(region, func(t *testing.T) {
			r := newRig(t)
			r.sqlite = true
			r.live(2)
			target := r.join(t, "n2", region)
			r.flipTo(target)
			d := target.wake()
			target.hasNotes(2)
			equal(t, "the holder before the landing", r.claim().Holder, r.self())
			equal(t, "the epoch before the landing", r.claim().Source.Epoch, 1)
			equal(t, "live records before the landing", len(target.keys("2/live")), 0)

			r.must(d.Land(t.Context()))
			equal(t, "the holder", r.claim().Holder, target.self())
			equal(t, "the epoch", r.claim().Source.Epoch, 2)
			equal(t, "live records", len(target.keys("2/live")), 1)
			target.write(d, 1)
			target.sleep(d)
			r.release(1)
			equal(t, "the source has a folder", r.hasFolder() || r.aside() > 0, false)
			target.survives()
		})
	}
}

func TestALandingThatWasRolledBackLeavesTheSourcesCopyInUse(t *testing.T) {
	r := newRig(t)
	r.live(2)
	target := r.join(t, "n2", "east")
	id := r.flipTo(target)
	d := target.wake()
	r.must(os.Remove(target.file("note-1")))
	r.must(d.Replica().Save(t.Context()))
	r.do(state.AbandonMove{Host: ada, ID: id, Why: "it failed"})
	equal(t, "landing after the rollback", fault.CodeOf(d.Land(t.Context())), fault.Stale)
	target.sleep(d)
	equal(t, "the target has a folder", target.hasFolder(), false)
	equal(t, "landing again", fault.CodeOf(target.data().LandAsleep(t.Context())), fault.Stale)
	r.live(0)
	equal(t, "the epoch", r.claim().Source.Epoch, 1)
	r.survives()
}

func TestNoFailedCallOfALandingLosesData(t *testing.T) {
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash=", crash), func(t *testing.T) {
			t.Parallel()
			n := 1
			for failLanding(t, n, crash) {
				n++
			}
			if n < 5 && !t.Failed() {
				t.Fatalf("only %d calls were failed", n-1)
			}
		})
	}
}

// failLanding is failOnce for a move, which is rolled back unless it was committed.
func failLanding(t *testing.T, n int, crash bool) (reached bool) {
	t.Run(fmt.Sprint(n), func(t *testing.T) {
		r := newRig(t)
		r.live(1)
		target := r.join(t, "n2", "west")
		id := r.flipTo(target)
		target.finishStop()
		struck, d := r.failNth(n, crash), target.data()
		err := d.LandAsleep(context.WithValue(t.Context(), counted{}, true))
		reached = struck() != ""
		if !reached {
			r.must(err)
		}
		t.Logf("failed %q, which gave: %v", struck(), err)
		if !crash {
			r.failAt()
			target.sleep(d)
		}
		target.restart()
		r.failAt()
		if r.claim().Holder == target.self() {
			target.survives()
			return
		}
		r.do(state.AbandonMove{Host: ada, ID: id, Why: "it failed"})
		r.survives()
	})
	return reached
}

func TestAHostThatMovesBackIgnoresItsOldCopyAndALateRelease(t *testing.T) {
	r := newRig(t)
	r.live(1)
	other := r.join(t, "n2", "east")
	r.moveTo(other)
	other.live(1)
	other.moveTo(r)
	equal(t, "folders set aside", r.aside(), 1)
	r.release(1)
	r.hasNotes(2)

	r.moveTo(other)
	r.release(1)
	equal(t, "a copy of a later epoch is kept", r.hasFolder(), true)
	r.release(3)
	equal(t, "it is kept once it is released", r.hasFolder(), false)
}

func TestACopyOfTheSourceEpochIsSetAsideWhenItIsGivenUp(t *testing.T) {
	r := newRig(t)
	r.live(1)
	r.join(t, "n2", "east")
	r.release(1)
	r.hasNotes(1)
	r.fence()
	r.do(state.Want{Host: ada, ID: "w1"})
	r.reenroll()
	r.release(1)
	equal(t, "the node has a folder", r.hasFolder(), false)
	equal(t, "folders set aside", r.aside(), 1)
}

func TestAFolderWithNoClaimIsSetAsideUnlessItsHostWasDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		remains state.Remains
		aside   int
	}{
		"unknown": {state.Remains{}, 2},
		"deleted": {state.Remains{Host: ada, Deleted: true}, 1},
		"purged":  {state.Remains{Host: ada, Deleted: true, Purged: true}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := withFolderAside(t)
			r.kill()
			r.state = &state.State{}
			r.do(state.Enroll{Name: r.node, Region: "east"}, state.Reserve{Remains: c.remains})
			r.start()
			r.must(r.Survey(t.Context(), func(c *claim.Claim) { t.Errorf("%s is unfinished", c.Name) }))
			equal(t, "the node has a folder", r.hasFolder(), false)
			equal(t, "folders set aside", r.aside(), c.aside)
		})
	}
}
