package recorder

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/timeline"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/store"
	"torpor/internal/storage/timelinestore"
)

const (
	// waitTimeout bounds a merge that a call or a shutdown waits for.
	waitTimeout = 3 * time.Second
	// handOverTimeout bounds one that a move between regions waits for. It is longer, since that merge has no second try.
	handOverTimeout = 15 * time.Second
)

// Read returns a host's events, oldest first. If the store fails, it returns the node's own with the error.
func (r *Recorder) Read(ctx context.Context, c *claim.Claim) ([]timeline.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	ref := state.RefOf(c)
	stored, err := timelinestore.Read(ctx, r.storeOf(c), r.cfg.Key, c.Incarnation)
	local := r.dir(ref).Timeline()
	events := timeline.Merge(local, stored)
	if len(timeline.Missing(events, local)) > 0 {
		r.MergeSoon(ref)
	}
	return events, err
}

// HandOver has the timeline follow a host that is changing nodes. Both nodes call it. Only a move
// between regions waits, since the old region erases its copies once that move is over.
func (r *Recorder) HandOver(ctx context.Context, c *claim.Claim) {
	move, moving := c.Transition.(claim.Moving)
	_, relocating := c.Transition.(claim.Relocating)
	switch {
	case moving && move.Region != c.Region && r.cfg.MayStore():
		ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
		if err := r.merge(ctx, state.RefOf(c)); err != nil {
			r.cfg.Log.Warn("a host's timeline may not follow it to its new region", "host", c.Name, "error", err)
		}
	case moving, relocating:
		r.MergeSoon(state.RefOf(c))
	}
}

func (r *Recorder) storeOf(c *claim.Claim) store.Store {
	if c.Region == r.cfg.Region {
		return r.cfg.Store
	}
	return r.cfg.RemoteStore(c.Region)
}

// merge gives the host's folder and the store each the events that it lacks.
func (r *Recorder) merge(ctx context.Context, ref state.HostRef) error {
	ctx, end, err := r.beginMerge(ctx, ref)
	if err != nil {
		return err
	}
	defer end()
	// The claim is read after beginMerge, so a merge either sees a delete or is ended by it.
	c, gone := r.cfg.State().Find(ref)
	if gone != nil || c.Leaving() {
		return nil
	}
	runsHere := c.Executor().Node == r.cfg.Name
	if !runsHere && c.Region != r.cfg.Region {
		// The host has left for another region, whose store this node may not read.
		return nil
	}
	stored, err := timelinestore.Read(ctx, r.storeOf(c), r.cfg.Key, c.Incarnation)
	if err != nil {
		return err
	}
	local := r.dir(ref).Timeline()
	events := timeline.Merge(local, stored)
	if runsHere {
		err = r.takeIn(ref, timeline.Missing(events, local))
	}
	if c.Region == r.cfg.Region && len(timeline.Missing(events, stored)) > 0 {
		err = errors.Join(err, timelinestore.Write(ctx, r.cfg.Store, r.cfg.Key, c.Incarnation, r.cfg.ID, events))
	}
	return err
}

func (r *Recorder) takeIn(ref state.HostRef, events []timeline.Event) error {
	if len(events) == 0 {
		return nil
	}
	// A host that came here asleep has no folder yet.
	if err := disk.MkdirAll(string(r.dir(ref)), 0o700); err != nil {
		return err
	}
	return r.add(ref, events...)
}

type mergeJob struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// beginMerge waits until no other merge of the host is under way.
func (r *Recorder) beginMerge(ctx context.Context, ref state.HostRef) (_ context.Context, end func(), _ error) {
	ctx, cancel := context.WithCancel(ctx)
	job := &mergeJob{cancel: cancel, done: make(chan struct{})}
	for other := r.register(ref, job); other != nil; other = r.register(ref, job) {
		select {
		case <-other.done:
		case <-ctx.Done():
			cancel()
			return nil, nil, ctx.Err()
		}
	}
	return ctx, func() {
		cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.merging, ref)
		close(job.done)
	}, nil
}

// register makes job the host's merge, unless it has another, which is returned.
func (r *Recorder) register(ref state.HostRef, job *mergeJob) (other *mergeJob) {
	r.mu.Lock()
	defer r.mu.Unlock()
	other = r.merging[ref]
	if other == nil {
		r.merging[ref] = job
	}
	return other
}

// Forget ends the merge of a host that is being deleted, so that none writes after the host's files are erased.
func (r *Recorder) Forget(ref state.HostRef) {
	r.mu.Lock()
	job := r.merging[ref]
	r.mu.Unlock()
	if job != nil {
		job.cancel()
		<-job.done
	}
}
