package store

import (
	"context"

	"torpor/internal/core/fault"
)

func (sw *Switch) putBoth(ctx context.Context, main, mirror Store, key string, data []byte) error {
	// Puts of one key take turns, or each would keep repairing what the other wrote.
	mine := make(chan struct{})
	for {
		other, busy := sw.mirroring.LoadOrStore(key, mine)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return fault.New(fault.Unavailable, "wait for another write of %q: %w", key, contextError(ctx))
		}
	}
	defer close(mine)
	defer sw.mirroring.Delete(key)

	for range mirrorTries {
		if err := mirror.Put(ctx, key, data); err != nil {
			return err
		}
		if err := main.Put(ctx, key, data); err != nil {
			return err
		}
		// Between the two writes, Copy may take the mirror's object for a leftover and delete it.
		if kept, err := matches(ctx, mirror, key, content{data: data, exists: true}); kept || err != nil {
			return err
		}
	}
	return fault.New(fault.Unavailable, "the migration's other store does not keep %q as it was written; check that nothing else writes to it", key)
}
