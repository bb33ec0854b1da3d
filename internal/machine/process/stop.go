package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
)

// Stop asks the main process to stop, and the others once it has exited or half of grace has passed. It kills
// what is left after grace, and returns once the tree is empty and every Process is done. After an error,
// which has the code stop-unproven, it can be called again.
func (t *Tree) Stop(ctx context.Context, grace time.Duration) (Proof, error) {
	if t.stopping.Err() == nil {
		t.readUsage()
	}
	t.beginStop()
	t.mu.Lock()
	gone := t.gone
	t.mu.Unlock()
	if gone {
		return t.container.proof(), nil
	}
	if err := t.takeTurn(ctx); err != nil {
		return "", unproven(t.spec.ID, fmt.Errorf("a start is still in flight: %w", err))
	}
	if t.freezes > 0 {
		t.freezes = 0
		_ = t.container.thaw() // the kill follows
	}
	t.releaseMasters()
	t.endTurn()

	graceCtx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if grace > 0 && !t.terminated.Swap(true) {
		t.terminate(graceCtx, grace/2)
	}
	if grace <= 0 || t.container.awaitEmpty(graceCtx) != nil {
		if err := t.container.kill(ctx); err != nil {
			return "", unproven(t.spec.ID, err)
		}
	}
	for _, p := range t.started() {
		// This kill matters only for a process that moved itself out of the cgroup.
		_ = p.killWhileUnreaped()
		select {
		case <-p.done:
		case <-ctx.Done():
			return "", unproven(t.spec.ID, fmt.Errorf("pid %d has not exited: %w", p.pid, ctx.Err()))
		}
	}
	if t.box != nil && !t.rt.caps.Cgroups {
		// A search can miss a process, but none outlives its namespace.
		if err := t.box.End(ctx); err != nil {
			return "", unproven(t.spec.ID, err)
		}
	}
	t.release()
	return t.container.proof(), nil
}

// terminate gives the main process a head start, since it may want to stop its children itself.
// A signal that fails changes nothing: the kill follows.
func (t *Tree) terminate(ctx context.Context, headStart time.Duration) {
	signalled := 0
	for _, p := range t.started() {
		if !p.main {
			continue
		}
		p.signal(unix.SignalNum(cmp.Or(t.spec.Config.StopSignal, "SIGTERM")))
		select {
		case <-p.done:
		case <-time.After(headStart):
			signalled = p.pid
		case <-ctx.Done():
		}
	}
	members, _ := t.container.members()
	_ = signalAll(slices.DeleteFunc(members, func(p proc) bool { return p.pid == signalled }), syscall.SIGTERM)
}

// dismantle gives up what kept the processes apart. The kernel takes tens of milliseconds over a network, so that goes on in the background.
func (t *Tree) dismantle() {
	t.beginStop()
	t.markReleased()
	t.landlock.Close()
	if t.box == nil {
		return
	}
	t.rt.cleaning.Go(func() {
		t.box.Close()
		if t.relay != nil {
			t.relay.Close(t.rt.closing)
		}
	})
}

func (t *Tree) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone {
		return
	}
	t.oom = t.outOfMemory()
	t.gone = true
	t.readCPU()
	if t.spec.Ended != nil {
		t.spec.Ended()
	}
	t.dismantle()
	if err := errors.Join(t.endpoint.release(), t.container.release(), t.removeAlias(), t.spec.EmptyScratch()); err != nil {
		t.rt.opts.Log.Warn("clean-up after a stop failed", "tree", t.spec.ID, "error", err)
	}
	t.rt.mu.Lock()
	delete(t.rt.trees, t.spec.ID)
	t.rt.mu.Unlock()
}

// ProveGone kills what is left of a tree of this or an earlier daemon, and
// waits until no process remains.
func (r *Runtime) ProveGone(ctx context.Context, treeID string) (Proof, error) {
	if err := checkTreeID(treeID); err != nil {
		return "", err
	}
	r.mu.Lock()
	t := r.trees[treeID]
	r.mu.Unlock()
	if t != nil {
		return t.Stop(ctx, 0)
	}
	return r.proveLeftoverGone(ctx, treeID)
}

func unproven(treeID string, cause error) error {
	return fault.New(fault.StopUnproven, "the processes of %s are not proven gone: %w", treeID, cause)
}
