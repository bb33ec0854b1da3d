package storetest

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"torpor/internal/storage/store"
)

// Op names a method of a store.
type Op string

// The calls that a hook sees.
const (
	Put     Op = "put"
	Get     Op = "get"
	List    Op = "list"
	Folders Op = "folders"
	Delete  Op = "delete"
	Exists  Op = "exists"
)

// Call describes a call to a hook.
type Call struct {
	Op    Op
	Key   string   // the key, the prefix, or a Delete's first key
	Keys  []string // a Delete's keys
	After bool     // the store has done the call, without an error
}

// Hook runs before each call, and again after one that succeeded. It may block,
// and runs concurrently. An error before keeps the call from the store; an
// error after is a lost reply.
type Hook func(ctx context.Context, call Call) error

// Faulty wraps a store, to fail, delay or count its calls: &Faulty{Store: s}.
type Faulty struct {
	store.Store
	hook  atomic.Pointer[Hook]
	calls atomic.Int64
}

// SetHook replaces the hook, at any time. Nil removes it.
func (f *Faulty) SetHook(hook Hook) { f.hook.Store(&hook) }

// Calls counts the calls begun so far.
func (f *Faulty) Calls() int64 { return f.calls.Load() }

func (f *Faulty) runHook(ctx context.Context, call Call) error {
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(ctx, call)
	}
	return nil
}

func (f *Faulty) around(ctx context.Context, call Call, do func() error) error {
	f.calls.Add(1)
	if err := f.runHook(ctx, call); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	call.After = true
	return f.runHook(ctx, call)
}

// Put implements store.Store.
func (f *Faulty) Put(ctx context.Context, key string, data []byte) error {
	return f.around(ctx, Call{Op: Put, Key: key}, func() error { return f.Store.Put(ctx, key, data) })
}

// Get implements store.Store.
func (f *Faulty) Get(ctx context.Context, key string, offset, length int64) (body io.ReadCloser, err error) {
	err = f.around(ctx, Call{Op: Get, Key: key}, func() (err error) {
		body, err = f.Store.Get(ctx, key, offset, length)
		return err
	})
	if err != nil && body != nil {
		return nil, errors.Join(err, body.Close())
	}
	return body, err
}

// List reads the whole listing before the second hook, so that a hook which
// blocks there makes the listing stale.
func (f *Faulty) List(ctx context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		var objects []store.Object
		err := f.around(ctx, Call{Op: List, Key: prefix}, func() error {
			for object, err := range f.Store.List(ctx, prefix, after) {
				if err != nil {
					return err
				}
				objects = append(objects, object)
			}
			return nil
		})
		if err != nil {
			yield(store.Object{}, err)
			return
		}
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// Folders implements store.Store.
func (f *Faulty) Folders(ctx context.Context, prefix string) (names []string, err error) {
	err = f.around(ctx, Call{Op: Folders, Key: prefix}, func() (err error) {
		names, err = f.Store.Folders(ctx, prefix)
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Delete implements store.Store.
func (f *Faulty) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return f.Store.Delete(ctx)
	}
	return f.around(ctx, Call{Op: Delete, Key: keys[0], Keys: keys}, func() error { return f.Store.Delete(ctx, keys...) })
}

// Exists implements store.Store.
func (f *Faulty) Exists(ctx context.Context, keys ...string) (found []bool, err error) {
	err = f.around(ctx, Call{Op: Exists, Keys: keys}, func() (err error) {
		found, err = f.Store.Exists(ctx, keys...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
