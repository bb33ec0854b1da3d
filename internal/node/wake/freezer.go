package wake

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"torpor/internal/machine/process"
)

// freezer lets replication, a lapsed lease and Run.Freeze pause a host's trees, and makes a start wait for the thaw.
type freezer struct {
	mu    sync.RWMutex
	trees []*process.Tree
	// listed is a copy of trees for PIDs, which may be called during a freeze.
	listed atomic.Pointer[[]*process.Tree]
}

// guarded gives each run its own key among the lease's freezers, since overlapping runs share one freezer.
type guarded struct{ *freezer }

func (f *freezer) add(tree *process.Tree) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trees = append(f.trees, tree)
	f.listed.Store(new(slices.Clone(f.trees)))
}

func (f *freezer) remove(tree *process.Tree) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trees = slices.DeleteFunc(f.trees, func(t *process.Tree) bool { return t == tree })
	f.listed.Store(new(slices.Clone(f.trees)))
}

// PIDs returns the processes of all the host's trees.
func (f *freezer) PIDs() (all []int, err error) {
	for _, tree := range *f.listed.Load() {
		pids, err := tree.PIDs()
		// A tree that has stopped has no cgroup left.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		all = append(all, pids...)
	}
	return all, nil
}

func (f *freezer) Freeze(ctx context.Context) error {
	f.mu.RLock()
	for i, tree := range f.trees {
		// A stopping tree cannot be frozen, and the capture checks its own result.
		err := tree.Freeze(ctx)
		stopping := errors.Is(err, process.ErrStopped) || ctx.Err() == nil && errors.Is(err, context.Canceled)
		if err != nil && !stopping {
			return errors.Join(err, f.thaw(f.trees[:i]))
		}
	}
	return nil
}

func (f *freezer) Thaw() error { return f.thaw(f.trees) }

func (f *freezer) thaw(trees []*process.Tree) (err error) {
	defer f.mu.RUnlock()
	for _, tree := range trees {
		err = errors.Join(err, tree.Thaw())
	}
	return err
}

func (f *freezer) start(tree *process.Tree, command process.Command) (*process.Process, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	started, err := tree.Start(command)
	if errors.Is(err, process.ErrStopped) {
		err = errors.New("the host is stopping")
	}
	return started, err
}
