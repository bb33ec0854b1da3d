package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"torpor/internal/core/fault"
)

// Place names a store. An ID always stands for the same store.
type Place struct{ ID, URL string }

// Route says where calls go. Mirror is zero outside a migration.
type Route struct{ Main, Mirror Place }

// Switch is a Store that can move to another with nothing paused. Reads go to
// the route's Main, and writes to its Mirror as well. A migration takes these
// steps, each on every node before the next begins:
//
//  1. route {old, new}, and AwaitCalls;
//  2. Copy, on one node;
//  3. route {new, old}, and AwaitCalls;
//  4. route {new}.
//
// A mirrored write or delete that fails halfway, after the copy, can leave an object in the new store only.
type Switch struct {
	route  func() Route
	stores openStores
	calls  callTracker
	// mirroring has, for each key in a mirrored Put, a channel that closes at its end.
	mirroring sync.Map
}

// NewSwitch returns a Switch that reads route at every call, and opens each
// place on first use. A failure to open is not remembered.
func NewSwitch(route func() Route, open func(context.Context, Place) (Store, error)) *Switch {
	return &Switch{route: route, stores: openStores{open: open, byID: map[string]*opening{}}}
}

// StoreAt returns the store at a place. It stays open until the Switch is closed.
func (sw *Switch) StoreAt(ctx context.Context, place Place) (Store, error) {
	s, err := sw.stores.get(ctx, place)
	if err != nil {
		return nil, err
	}
	return borrowed{s}, nil
}

// borrowed is a store that its user cannot close, because the Switch owns it.
type borrowed struct{ Store }

func (borrowed) Close() error { return nil }

// Close closes every store that was opened.
func (sw *Switch) Close() error { return sw.stores.close() }

// AwaitCalls waits for every Put and Delete that began before it, and so for all
// that read an earlier route. It delays no other call.
func (sw *Switch) AwaitCalls(ctx context.Context) error { return sw.calls.awaitWrites(ctx) }

// FailingFor returns how long calls have been failing, or hanging, with none
// succeeding. A call that its caller cancels is ignored, but one that
// runs into its caller's deadline has failed.
func (sw *Switch) FailingFor() time.Duration { return sw.calls.failingFor() }

// pair returns the stores of the current route. Outside a migration mirror is nil.
func (sw *Switch) pair(ctx context.Context) (main, mirror Store, err error) {
	route := sw.route()
	main, err = sw.stores.get(ctx, route.Main)
	if err == nil && route.Mirror != (Place{}) {
		mirror, err = sw.stores.get(ctx, route.Mirror)
	}
	return main, mirror, err
}

// Put writes the Mirror first, so that the Mirror has whatever a reader can see.
func (sw *Switch) Put(ctx context.Context, key string, data []byte) (err error) {
	call := sw.calls.begin(ctx, writing)
	defer func() { sw.calls.end(call, outcomeOf(ctx, err)) }()
	main, mirror, err := sw.pair(ctx)
	if err != nil {
		return err
	}
	if mirror == nil {
		return main.Put(ctx, key, data)
	}
	return sw.putBoth(ctx, main, mirror, key, data)
}

// Delete removes from Main first, so that the Mirror has whatever a reader can see.
func (sw *Switch) Delete(ctx context.Context, keys ...string) (err error) {
	if len(keys) == 0 {
		return nil
	}
	call := sw.calls.begin(ctx, writing)
	defer func() { sw.calls.end(call, outcomeOf(ctx, err)) }()
	main, mirror, err := sw.pair(ctx)
	if err != nil {
		return err
	}
	if err := main.Delete(ctx, keys...); err != nil || mirror == nil {
		return err
	}
	return mirror.Delete(ctx, keys...)
}

// Get implements Store.
func (sw *Switch) Get(ctx context.Context, key string, offset, length int64) (_ io.ReadCloser, err error) {
	call := sw.calls.begin(ctx, reading)
	defer func() { sw.calls.end(call, outcomeOf(ctx, err)) }()
	main, err := sw.stores.get(ctx, sw.route().Main)
	if err != nil {
		return nil, err
	}
	return main.Get(ctx, key, offset, length)
}

// Exists implements Store.
func (sw *Switch) Exists(ctx context.Context, keys ...string) (_ []bool, err error) {
	call := sw.calls.begin(ctx, reading)
	defer func() { sw.calls.end(call, outcomeOf(ctx, err)) }()
	main, err := sw.stores.get(ctx, sw.route().Main)
	if err != nil {
		return nil, err
	}
	return main.Exists(ctx, keys...)
}

// Purge covers both stores of a migration. It is not tracked: it changes no
// current object, and neither its length nor a refusal means that the store is down.
func (sw *Switch) Purge(ctx context.Context, prefix string) (bool, error) {
	main, mirror, err := sw.pair(ctx)
	if err != nil {
		return false, err
	}
	inMain, err := main.Purge(ctx, prefix)
	if err != nil || mirror == nil {
		return inMain, err
	}
	inMirror, err := mirror.Purge(ctx, prefix)
	return inMain || inMirror, err
}

// Folders implements Store.
func (sw *Switch) Folders(ctx context.Context, prefix string) (_ []string, err error) {
	call := sw.calls.begin(ctx, reading)
	defer func() { sw.calls.end(call, outcomeOf(ctx, err)) }()
	main, err := sw.stores.get(ctx, sw.route().Main)
	if err != nil {
		return nil, err
	}
	return main.Folders(ctx, prefix)
}

// List implements Store.
func (sw *Switch) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := sw.list(ctx, prefix, after, yield); err != nil {
			yield(Object{}, err)
		}
	}
}

func (sw *Switch) list(ctx context.Context, prefix, after string, yield func(Object, error) bool) error {
	call := sw.calls.begin(ctx, reading)
	main, err := sw.stores.get(ctx, sw.route().Main)
	if err == nil {
		for object, failure := range main.List(ctx, prefix, after) {
			if failure != nil {
				err = failure
				break
			}
			// The time that the caller spends on each object must not count as a hang.
			sw.calls.end(call, undecided)
			more := yield(object, nil)
			call = sw.calls.begin(ctx, reading)
			if !more {
				break
			}
		}
	}
	sw.calls.end(call, outcomeOf(ctx, err))
	return err
}

func outcomeOf(ctx context.Context, err error) outcome {
	switch {
	case err == nil || errors.Is(err, ErrNotFound):
		return succeeded
	case errors.Is(ctx.Err(), context.Canceled) || fault.CodeOf(err) == fault.Invalid:
		return undecided
	}
	return failed
}
