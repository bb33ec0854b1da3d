package hostdata

import (
	"errors"
	"testing"

	"torpor/internal/core/state"
	"torpor/internal/storage/store"
)

// fence ends the node's enrollment as the leader does, without telling the node.
func (r *rig) fence() {
	r.do(state.FenceNode{Node: r.self(), Reason: state.ByOperator})
	r.must(store.Fence(r.t.Context(), r.store, r.leaseGuard.Current().Enrollment))
	r.do(state.VerifyFence{Node: r.self()})
}

func (r *rig) reenroll() {
	r.do(state.Reenroll{By: r.self()})
	r.announce()
}

func TestWhatAnEndedEnrollmentLeftUnsavedSeedsTheNextOnesEpoch(t *testing.T) {
	for name, learn := range map[string]func(*Data){
		"known before the stop": func(d *Data) { d.Lease().End() },
		"met in the last round": func(*Data) {},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sqlite = true
			d := r.wake()
			r.write(d, 1)
			r.fence()
			learn(d)
			r.jot()
			r.reenroll()
			r.sleep(d)
			equal(t, "the epoch", r.claim().Source.Epoch, 2)
			equal(t, "folders set aside", r.aside(), 0)
			r.survives()
		})
	}
}

func TestAFencedNodeSetsAsideAHostThatAnotherHasTaken(t *testing.T) {
	r := newRig(t)
	other := r.join(t, "n2", "east")
	d := r.wake()
	r.write(d, 1)
	r.fence()
	r.do(state.Want{Host: ada, ID: "w1"})
	other.live(0)
	r.jot()
	if d.Replica().Save(t.Context()) == nil {
		t.Fatal("a write was acknowledged after the fence")
	}
	r.written--
	r.reenroll()
	r.sleep(d)
	equal(t, "the fenced node has a folder", r.hasFolder(), false)
	equal(t, "folders set aside", r.aside(), 1)
	other.survives()
}

func TestAStopIsNotRecordedWhileTheNodeHasNoEnrollment(t *testing.T) {
	r := newRig(t)
	d := r.wake()
	r.write(d, 1)
	r.fence()
	d.Lease().End()
	r.leaseGuard.Stall(errInjected)
	if err := finish(t.Context(), d); !errors.Is(err, errInjected) {
		t.Fatalf("the stop gave %v", err)
	}
	proof, _, err := r.data().Recorded()
	r.must(err)
	equal(t, "the proof", proof, "")
	r.hasNotes(1)
	r.reenroll()
	r.sleep(d)
	r.survives()
}
