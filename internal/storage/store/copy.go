package store

import (
	"context"
	"iter"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"torpor/internal/core/fault"
)

const (
	copyWorkers = 8
	// copyMemory bounds the content in flight. A larger object goes alone.
	copyMemory = 32 << 20
)

// contents lists what a migration moves: all but the identity and the probes.
func contents(ctx context.Context, s Store) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range s.List(ctx, "", "") {
			own := object.Key == identityKey || strings.HasPrefix(object.Key, probeFolder)
			if (err != nil || !own) && !yield(object, err) {
				return
			}
		}
	}
}

// Empty reports whether a store has nothing but its identity and what Check writes.
func Empty(ctx context.Context, s Store) (bool, error) {
	for _, err := range contents(ctx, s) {
		return false, err
	}
	return true, nil
}

// Copy makes to hold what from holds, apart from their identities and probes:
// it also deletes. It is safe beside Switches that all have the route {from, to},
// and must be repeated after an error. It must not outlive that route, which
// Switch.Copy ensures. Nor may it run beside another Copy: one that is stopped
// midway can leave out an object that the other has already passed.
//
// progress, which may be nil, gets one call at a time with the totals so far,
// which include the objects that were already there.
func Copy(ctx context.Context, from, to Store, progress func(objects int, bytes int64)) error {
	c := &copier{from: from, to: to, progress: progress}
	var err error
	if c.source, err = Identify(ctx, from, ""); err != nil {
		return err
	}
	if target, err := Identify(ctx, to, ""); err != nil {
		return err
	} else if c.source == "" && target != "" {
		return fault.New(fault.Conflict, "the store to copy from has no %s, so it was emptied, unmounted or replaced; bring it back", identityKey)
	}
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(1 + copyWorkers)
	memory := semaphore.NewWeighted(copyMemory)
	group.Go(func() error {
		return c.compare(working, func(object Object) error {
			weight := min(object.Size, copyMemory)
			if err := memory.Acquire(working, weight); err != nil {
				return err
			}
			group.Go(func() error {
				defer memory.Release(weight)
				return c.mend(working, object)
			})
			return nil
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return c.checkSource(ctx)
}

type copier struct {
	from, to Store
	source   string // the id of from
	progress func(objects int, bytes int64)

	mu      sync.Mutex
	objects int
	bytes   int64
}

// checkSource keeps a source that is being wiped from passing for a small one.
func (c *copier) checkSource(ctx context.Context) error {
	_, err := Identify(ctx, c.from, c.source)
	return err
}

func (c *copier) count(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects++
	c.bytes += size
	if c.progress != nil {
		c.progress(c.objects, c.bytes)
	}
}

// compare walks both listings side by side, and reports each key at which they
// differ, with its size in from.
func (c *copier) compare(ctx context.Context, differs func(Object) error) error {
	nextWanted, stopWanted := iter.Pull2(contents(ctx, c.from))
	defer stopWanted()
	nextHeld, stopHeld := iter.Pull2(contents(ctx, c.to))
	defer stopHeld()
	wanted, wantedErr, moreWanted := nextWanted()
	held, heldErr, moreHeld := nextHeld()
	for moreWanted || moreHeld {
		var err error
		switch {
		case wantedErr != nil:
			return wantedErr
		case heldErr != nil:
			return heldErr
		case !moreWanted || moreHeld && held.Key < wanted.Key:
			err = differs(Object{Key: held.Key})
			held, heldErr, moreHeld = nextHeld()
		default:
			if held == wanted {
				c.count(wanted.Size)
			} else {
				err = differs(wanted)
			}
			if held.Key == wanted.Key {
				held, heldErr, moreHeld = nextHeld()
			}
			wanted, wantedErr, moreWanted = nextWanted()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
