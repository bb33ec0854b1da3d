package recorder

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

const (
	// passEvery is the pause between two passes over the merges that are due.
	passEvery      = time.Second
	parallelMerges = 8
	// retryAfter is the pause after a merge that failed.
	retryAfter = 30 * time.Second
)

// MergeSoon has the next pass merge a host's timeline with the store's.
func (r *Recorder) MergeSoon(ref state.HostRef) { r.schedule(ref, 0) }

type dueMerge struct {
	at time.Time
	// ifAwake is set if the merge is dropped when its host sleeps, since a sleeper costs no store call.
	ifAwake bool
}

func (r *Recorder) schedule(ref state.HostRef, after time.Duration) {
	r.want(ref, dueMerge{at: time.Now().Add(after)})
}

func (r *Recorder) scheduleWhileAwake(ref state.HostRef, after time.Duration) {
	r.want(ref, dueMerge{at: time.Now().Add(after), ifAwake: true})
}

func (r *Recorder) want(ref state.HostRef, merge dueMerge) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if other, found := r.due[ref]; found {
		merge.ifAwake = merge.ifAwake && other.ifAwake
		if other.at.Before(merge.at) {
			merge.at = other.at
		}
	}
	r.due[ref] = merge
}

func (r *Recorder) fellAsleep(ref state.HostRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.due[ref].ifAwake {
		delete(r.due, ref)
	}
}

// Run does the merges that fall due. When ctx ends, it gives those that are left one try.
func (r *Recorder) Run(ctx context.Context) {
	for wait.Sleep(ctx, passEvery) == nil {
		r.dropOldFailures()
		r.mergeDue(ctx, time.Now())
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), waitTimeout)
	defer cancel()
	r.mergeDue(last, time.Now().Add(retryAfter))
}

func (r *Recorder) mergeDue(ctx context.Context, by time.Time) {
	if !r.cfg.MayStore() || failpoint.Active("timelines-withheld", "node") {
		return
	}
	due := r.takeDue(by)
	if len(due) == 0 {
		return
	}
	// A node that was cut off hears a leader before it hears of a purge.
	r.cfg.Refresh(ctx)
	var merges errgroup.Group
	merges.SetLimit(parallelMerges)
	for _, ref := range due {
		merges.Go(func() error {
			err := r.merge(ctx, ref)
			if err != nil {
				r.schedule(ref, retryAfter)
			}
			return err
		})
	}
	if err := merges.Wait(); err != nil && ctx.Err() == nil {
		r.cfg.Log.Warn("could not merge hosts' timelines with the store; it is tried again", "error", err)
	}
}

func (r *Recorder) takeDue(by time.Time) (refs []state.HostRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ref, merge := range r.due {
		if !merge.at.After(by) {
			refs = append(refs, ref)
			delete(r.due, ref)
		}
	}
	return refs
}
