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
	// copyMemory bounds the content in flight. A larger object is copied alone.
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

// Copy makes the contents of to equal those of from, apart from their identities
// and probes, so it also deletes. It must be repeated after an error.
//
// Copy is safe beside Switches that all have the route {from, to}, and must not
// outlive that route, which Switch.Copy ensures. Two copies must not run at once:
// one that is stopped midway can remove an object that the other has already checked.
//
// progress, which may be nil, gets one call at a time with the totals so far,
// which include the objects that were already there.
func Copy(ctx context.Context, from, to Store, progress func(objects int, bytes int64)) error {
	c := &copier{from: from, to: to, progress: progress}
	var err error
	c.source, err = Identify(ctx, from, "")
	if err != nil {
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
				return c.syncObject(working, object)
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

// checkSource fails if the source has lost its identity. Otherwise a source that
// is being wiped would look like a small one, and the target would be emptied too.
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
	nextFound, stopFound := iter.Pull2(contents(ctx, c.to))
	defer stopFound()
	wanted, wantedErr, moreWanted := nextWanted()
	found, foundErr, moreFound := nextFound()
	for moreWanted || moreFound {
		var err error
		switch {
		case wantedErr != nil:
			return wantedErr
		case foundErr != nil:
			return foundErr
		case !moreWanted || moreFound && found.Key < wanted.Key:
			err = differs(Object{Key: found.Key})
			found, foundErr, moreFound = nextFound()
		default:
			if found == wanted {
				c.count(wanted.Size)
			} else {
				err = differs(wanted)
			}
			if found.Key == wanted.Key {
				found, foundErr, moreFound = nextFound()
			}
			wanted, wantedErr, moreWanted = nextWanted()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
