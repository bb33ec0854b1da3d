package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const deleteBatch = 1000

var errPinned = errors.New("a point of this host is being read")

// deleter is the turn to delete from one incarnation. There is one at a time.
type deleter struct {
	*History
	locks *locks
	guard func(context.Context) error
	done  func()
}

func (h *History) takeTurn(ctx context.Context, guard func(context.Context) error) (*deleter, error) {
	borrowed, giveBack := h.borrowLocks()
	select {
	case borrowed.turn <- struct{}{}:
		return &deleter{History: h, locks: borrowed, guard: guard, done: func() { <-borrowed.turn; giveBack() }}, nil
	case <-ctx.Done():
		giveBack()
		return nil, ctx.Err()
	}
}

// delete starts on a group of keys only when the one before it is known to be gone.
func (d *deleter) delete(ctx context.Context, groups ...[]string) error {
	for _, keys := range groups {
		for batch := range slices.Chunk(keys, deleteBatch) {
			if err := d.deleteOnce(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *deleter) deleteOnce(ctx context.Context, keys []string) error {
	if d.guard != nil {
		if err := d.guard(ctx); err != nil {
			return err
		}
	}
	if !d.locks.pins.TryLock() {
		return errPinned
	}
	defer d.locks.pins.Unlock()
	if err := d.repo.store.Delete(ctx, keys...); err != nil {
		return fmt.Errorf("delete from %s: %w", d.prefix(), err)
	}
	return nil
}

func (d *deleter) deleteEpoch(ctx context.Context, epoch uint64) error {
	return d.deleteFolder(ctx, d.epochPrefix(epoch))
}

// deleteFolder removes the live records first, so that what an interruption
// leaves is never taken for a host's data, and the packs last.
func (d *deleter) deleteFolder(ctx context.Context, prefix string) error {
	var records, indexes, packs []string
	for o, err := range d.repo.store.List(ctx, prefix, "") {
		switch {
		case err != nil:
			return fmt.Errorf("list %s: %w", prefix, err)
		case nameOf(o.Key) == liveName:
			records = append(records, o.Key)
		case strings.HasSuffix(o.Key, "/"+packsFolder+nameOf(o.Key)):
			packs = append(packs, o.Key)
		default:
			indexes = append(indexes, o.Key)
		}
	}
	// One at a time and oldest first: the highest live epoch stays so to the end.
	return d.delete(ctx, append(slices.Collect(slices.Chunk(records, 1)), indexes, packs)...)
}

// Erase deletes everything of the incarnation, calling guard, which may be nil,
// before each delete. While the history is pinned it fails, and can be tried again.
func (h *History) Erase(ctx context.Context, guard func(context.Context) error) error {
	d, err := h.takeTurn(ctx, guard)
	if err != nil {
		return err
	}
	defer d.done()
	return d.deleteFolder(ctx, h.prefix())
}

// EraseEpochs is Erase for the epochs from first to last, both included. The
// oldest goes first, so the highest live epoch stays so to the end.
func (h *History) EraseEpochs(ctx context.Context, first, last uint64, guard func(context.Context) error) error {
	d, err := h.takeTurn(ctx, guard)
	if err != nil {
		return err
	}
	defer d.done()
	epochs, err := h.epochs(ctx)
	if err != nil {
		return err
	}
	for _, epoch := range slices.Backward(epochs) {
		if epoch < first || epoch > last {
			continue
		}
		if err := d.deleteEpoch(ctx, epoch); err != nil {
			return err
		}
	}
	return nil
}
