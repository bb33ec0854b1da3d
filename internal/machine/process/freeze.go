package process

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Freeze returns once no process of the tree can run. Each Freeze that
// succeeds needs one Thaw; one that fails leaves the tree running.
func (t *Tree) Freeze(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.stopping, cancel)()
	if err := t.takeTurn(ctx); err != nil {
		return fmt.Errorf("freeze %s: %w", t.spec.ID, err)
	}
	defer t.endTurn()
	if t.stopping.Err() != nil {
		return ErrStopped
	}
	if t.freezes == 0 {
		t.releaseMasters()
		t.frozenAt = time.Now()
		err := t.container.freeze()
		if err == nil {
			err = t.container.awaitFrozen(ctx)
		}
		if err != nil {
			return fmt.Errorf("freeze %s: %w", t.spec.ID, errors.Join(err, t.container.thaw()))
		}
	}
	t.freezes++
	return nil
}

// Thaw undoes one Freeze. It has nothing to do once Stop has begun.
func (t *Tree) Thaw() error {
	if t.takeTurn(t.stopping) == nil {
		defer t.endTurn()
	}
	if t.stopping.Err() != nil {
		return nil
	}
	switch t.freezes {
	case 0:
		return fmt.Errorf("thaw %s: the process tree is not frozen", t.spec.ID)
	case 1:
		thaw := t.container.thaw
		if time.Since(t.frozenAt) >= longFreeze {
			thaw = t.thawWorkersFirst
		}
		if err := thaw(); err != nil {
			return fmt.Errorf("thaw %s: %w", t.spec.ID, err)
		}
	}
	t.freezes--
	return nil
}
