package wake

import (
	"context"

	"torpor/internal/core/lifecycle"
)

// CanOverlap reports whether two trees of one host can be told apart. Without cgroups, root tells trees by their user.
func (l *Launcher) CanOverlap() bool {
	can := l.runtime.Capabilities()
	return can.Cgroups || !can.Isolated
}

// Beside starts another build on the data of a run that serves, and returns at
// once. If that does not pass its probe it is ended, and failed is called.
// Otherwise reports has the news, and TakeOver should follow Ready. Stop of either run ends both.
func (r *Run) Beside(spec Spec, reports Reports, failed func(*Run, lifecycle.Failure)) *Run {
	next, ctx := r.newRun(spec)
	next.data, next.attached, next.freezer, next.spare = r.data, r.attached, r.freezer, !r.spare
	next.earlier = r.other.Swap(next)
	go func() {
		err := next.startBeside(ctx)
		if err == nil || ctx.Err() != nil {
			next.serve(ctx, err, reports)
			return
		}
		close(next.started)
		failure := next.explain(err)
		if next.end(noDrain) == nil {
			r.other.CompareAndSwap(next, nil)
		}
		failed(next, failure)
	}()
	return next
}

func (r *Run) startBeside(ctx context.Context) (err error) {
	// Its place is that of the run which the last overlap replaced.
	if err := r.endEarlier(); err != nil {
		return err
	}
	if r.env, err = r.spec.Prepare(ctx); err != nil {
		return err
	}
	if err := r.makeTree(); err != nil {
		return err
	}
	return r.startApp(ctx)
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
	r.other.Store(old)
	r.attached.SetBuild(r.spec.Build)
	old.cancel()
	go func() {
		if err := old.end(drain); err != nil {
			r.Log.Note("the earlier build is not proven gone: " + err.Error())
			return
		}
		r.other.CompareAndSwap(old, nil)
	}()
}

// end is Stop for a run whose data another goes on with.
func (r *Run) end(drain func(context.Context)) error {
	r.cancel()
	r.stopping.Lock()
	defer r.stopping.Unlock()
	<-r.started
	r.serving.Store(false)
	if err := r.endEarlier(); err != nil || r.tree == nil {
		return err
	}
	r.drain(drain)
	if _, err := r.prove(); err != nil {
		return err
	}
	r.freezer.remove(r.tree)
	return nil
}
