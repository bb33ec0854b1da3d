package wake

import (
	"context"

	"torpor/internal/core/lifecycle"
)

// Beside starts another build on the data of a run that serves, and returns at once. The new run
// reports Overlapped: with a failure once it is gone again, and otherwise TakeOver should follow.
// A Halt of either run ends both.
func (r *Run) Beside(spec Spec) *Run {
	next := r.newRun(spec, r.report)
	next.trial = newTrial(spec, true, r.Tally())
	next.data, next.attached, next.freezer, next.spare = r.data, r.attached, r.freezer, !r.spare
	next.earlier = r.other.Swap(next)
	go next.wake(next.alive, r)
	return next
}

// prepareOverlap readies the build and a second process tree, in the place of the run that the last overlap replaced.
func (r *Run) prepareOverlap(ctx context.Context) error {
	if err := r.endEarlier(); err != nil {
		return err
	}
	if err := r.fetchBuild(ctx); err != nil {
		return err
	}
	return r.makeTree()
}

// abandonOverlap ends a run that failed to start beside old, and its trial.
func (r *Run) abandonOverlap(old *Run, err error) lifecycle.Failure {
	failure := r.explain(err)
	if r.end(noDrain) == nil {
		old.other.CompareAndSwap(r, nil)
	}
	r.failTrial(r.noteFailure(failure))
	return failure
}

func (r *Run) endEarlier() error {
	if r.earlier != nil {
		if err := r.earlier.end(noDrain); err != nil {
			return err
		}
		r.earlier = nil
	}
	return nil
}

// TakeOver makes r the host's run, and ends the one that it started beside once drain has returned.
func (r *Run) TakeOver(old *Run, drain func(context.Context)) {
	old.noteBaseline()
	r.other.Store(old)
	r.attached.SetBuild(r.build)
	old.cancel()
	go func() {
		if err := old.end(drain); err != nil {
			r.Timeline.Note("the earlier build is not proven gone: " + err.Error())
			return
		}
		r.other.CompareAndSwap(old, nil)
	}()
}

// end stops a run whose data another run keeps using.
func (r *Run) end(drain func(context.Context)) error {
	r.cancel()
	r.stopping.Lock()
	defer r.stopping.Unlock()
	<-r.started
	r.serving.Store(false)
	defer r.data.RemoveWriter(r)
	if err := r.endEarlier(); err != nil || r.tree == nil {
		return err
	}
	r.drain(drain)
	r.awaitKill()
	if _, err := r.prove(); err != nil {
		return err
	}
	r.freezer.remove(r.tree)
	return nil
}
