package store

import (
	"context"

	"torpor/internal/core/fault"
)

// Copy copies route's Main to its Mirror, and fails once the Switch has another
// route. AwaitCalls waits for the copy's writes too. So none is sent after the
// Mirror has become the only store, where the copy would delete new objects.
func (sw *Switch) Copy(ctx context.Context, route Route, progress func(objects int, bytes int64)) error {
	from, err := sw.stores.get(ctx, route.Main)
	if err != nil {
		return err
	}
	to, err := sw.stores.get(ctx, route.Mirror)
	if err != nil {
		return err
	}
	target := &routed{Store: to, sw: sw, route: route}
	if err := Copy(ctx, from, target, progress); err != nil {
		return err
	}
	return target.write(ctx, func() error { return nil })
}

// routed is a store that takes writes only while a Switch keeps one route.
type routed struct {
	Store
	sw    *Switch
	route Route
}

func (r *routed) write(ctx context.Context, do func() error) error {
	defer r.sw.calls.end(r.sw.calls.begin(ctx, writing), undecided)
	if r.sw.route() != r.route {
		return fault.New(fault.Stale, "the migration has moved on or was cancelled, so this copy stops")
	}
	return do()
}

func (r *routed) Put(ctx context.Context, key string, data []byte) error {
	return r.write(ctx, func() error { return r.Store.Put(ctx, key, data) })
}

func (r *routed) Delete(ctx context.Context, keys ...string) error {
	return r.write(ctx, func() error { return r.Store.Delete(ctx, keys...) })
}
