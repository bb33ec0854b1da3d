package launch

import (
	"context"
	"errors"
	"sync"

	"torpor/internal/system/process"
)

// freezer lets replication and a lapsed lease pause a tree, and makes a start wait for the thaw.
type freezer struct {
	tree *process.Tree
	mu   sync.RWMutex
}

func (f *freezer) Freeze(ctx context.Context) error {
	f.mu.RLock()
	err := f.tree.Freeze(ctx)
	if errors.Is(err, process.ErrStopped) || errors.Is(err, context.Canceled) {
		return nil // a stopping tree cannot be frozen, and the capture checks its own result
	}
	if err != nil {
		f.mu.RUnlock()
	}
	return err
}

func (f *freezer) Thaw() error {
	defer f.mu.RUnlock()
	return f.tree.Thaw()
}

func (f *freezer) start(command process.Command) (*process.Process, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	started, err := f.tree.Start(command)
	if errors.Is(err, process.ErrStopped) {
		err = errors.New("the host is stopping")
	}
	return started, err
}
