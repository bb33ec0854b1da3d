package replica

import (
	"cmp"
	"context"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/wait"
)

// Save returns once the store has every change made before the call, but for those of trailing files.
func (r *Replica) Save(ctx context.Context) error { return r.await(ctx, r.due(), nil) }

// SaveAll is Save with the trailing files.
func (r *Replica) SaveAll(ctx context.Context) error {
	r.watcher.Drain()
	r.mu.Lock()
	if !r.trailing.empty() {
		r.dirty.add(r.trailing)
		r.trailing = dirt{}
		r.count(true)
	}
	r.mu.Unlock()
	return r.Save(ctx)
}

// AwaitRelease returns once output that was produced before the call may leave.
func (r *Replica) AwaitRelease(ctx context.Context) error {
	return r.release(ctx, r.dueForOutput(), nil)
}

// due returns the count of changes that the store must have for all so far to be saved.
func (r *Replica) due() uint64 {
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.poll(true)
	r.asked = true
	if r.scanning {
		r.dirty.scan = true
		r.count(true)
	}
	wanted := r.changes.Load()
	// Changes may have cancelled out, as a WAL's coming and going does.
	allSaved := r.dirty.empty() && !r.capturing && !r.metaDirty
	if wanted > r.saved.Load() && allSaved && r.unreadable() == nil {
		r.advance(wanted)
	}
	return wanted
}

func (r *Replica) dueForOutput() uint64 {
	if r.opts.Async {
		return 0
	}
	return r.due()
}

// release returns once output for which so many changes were due may leave.
func (r *Replica) release(ctx context.Context, wanted uint64, meanwhile func() bool) error {
	if err := r.await(ctx, wanted, meanwhile); err != nil || r.opts.Lease == nil || r.opts.Lease.Valid() {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, r.opts.MaxWait)
	defer cancel()
	if err := r.opts.Lease.Await(waiting); err != nil {
		return cmp.Or(ctx.Err(), fault.New(fault.NotSaved, "the node has lost its right to run: %w", err))
	}
	return nil
}

// meanwhileEvery spaces the calls of what a waiter does meanwhile.
const meanwhileEvery = time.Millisecond

// await returns once the store has the wanted count of changes. It calls meanwhile, if that is set, until it reports false.
func (r *Replica) await(ctx context.Context, wanted uint64, meanwhile func() bool) error {
	if err := r.Err(); err != nil {
		return fault.New(fault.NotSaved, "%w", err)
	}
	if r.saved.Load() >= wanted {
		return nil
	}
	began, limit := time.Now(), time.NewTimer(r.opts.MaxWait)
	defer limit.Stop()
	defer func() { r.opts.Observer.Waited(time.Since(began)) }()
	var kicked chan struct{}
	for {
		r.mu.Lock()
		advanced := r.advanced
		r.mu.Unlock()
		if r.saved.Load() >= wanted && r.Err() == nil {
			return nil
		}
		if kicked != advanced {
			kicked = advanced
			wait.Signal(r.kick)
		}
		var again <-chan time.Time
		if meanwhile != nil && meanwhile() {
			again = time.After(meanwhileEvery)
		}
		select {
		case <-advanced:
		case <-again:
		case <-r.broken:
			return fault.New(fault.NotSaved, "%w", r.Err())
		case <-ctx.Done():
			return ctx.Err()
		case <-limit.C:
			return fault.New(fault.NotSaved, "the changes were not saved within %s (--max-save-wait); last error: %v", r.opts.MaxWait, r.Status().Err)
		}
	}
}
