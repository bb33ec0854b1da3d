package wake

import (
	"context"
	"errors"

	"torpor/internal/core/lifecycle"
)

// Abort is how the node ends a run that harms it. The processes are killed at once, with no drain, and
// the run reports the failure as if the app had died. Abort does not block, and only its first call counts.
func (r *Run) Abort(reason lifecycle.Reason, message string) {
	r.abortOnce.Do(func() {
		r.killing.Lock()
		r.abort(lifecycle.Failure{Reason: reason, Message: message})
		go func() {
			defer r.killing.Unlock()
			<-r.started
			if r.tree == nil {
				return
			}
			ctx, cancel := context.WithTimeout(context.Background(), proofTimeout)
			defer cancel()
			_, _ = r.tree.Stop(ctx, 0) // the stop that follows repeats this, and reports its error
		}()
	})
}

// awaitKill waits for the kill of an Abort, which must not reach the next wake's tree.
func (r *Run) awaitKill() {
	r.killing.Lock()
	defer r.killing.Unlock()
}

// untilAborted returns a context that also ends with an Abort.
func (r *Run) untilAborted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(r.aborted, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// orAborted returns the failure of an Abort, if there was one, since err is then only its consequence.
func (r *Run) orAborted(err error) error {
	if failure, aborted := errors.AsType[lifecycle.Failure](context.Cause(r.aborted)); aborted {
		return failure
	}
	return err
}

// PIDs returns the processes that share the run's data.
func (r *Run) PIDs() ([]int, error) {
	if r.freezer.listed.Load() == nil {
		return nil, nil
	}
	return r.freezer.PIDs()
}
