package process

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"torpor/internal/core/fault"
)

// Stop sends SIGTERM to every process, kills what is left after grace, and
// returns once the tree is empty and every Process is done. After an error,
// which has the code stop-unproven, it can be called again.
func (t *Tree) Stop(ctx context.Context, grace time.Duration) (Proof, error) {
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
	// A SIGTERM that fails changes nothing: the kill follows.
	t.terminate.Do(func() {
		members, _ := t.container.members()
		if t.freezes > 0 {
			_ = t.container.thaw()
		}
		_ = signalAll(members, syscall.SIGTERM)
	})
	t.endTurn()

	graceCtx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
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
	t.release()
	return t.container.proof(), nil
}

func (t *Tree) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone {
		return
	}
	t.oom = t.outOfMemory()
	t.gone = true
	_ = t.takeNamespace().Close() // a prepared namespace is left only if nothing was started
	if err := errors.Join(t.endpoint.release(), t.container.release(), t.removeAlias()); err != nil {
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
