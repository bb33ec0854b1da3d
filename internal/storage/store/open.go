package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/fault"
)

// Options are the settings that are not part of a store's URL.
type Options struct {
	// Create lets a directory store's root be made. Set it only at a cluster's
	// first start: at any other time a missing root is an unmounted disk.
	Create bool
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Open opens the store at url. It writes no object, and does not contact a
// bucket: Identify and Check do.
func Open(ctx context.Context, url string, opts Options) (Store, error) {
	at, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	f := &checkedStore{}
	f.metrics, err = newMetrics(opts.Metrics)
	if err != nil {
		return nil, err
	}
	if at.dir != "" {
		f.name = at.dir
		f.backend, err = openDir(at.dir, opts.Create)
	} else {
		f.name = "s3://" + at.bucket + "/" + at.prefix
		f.backend, err = openBucket(ctx, at)
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "store %s: %w", f.name, err)
	}
	return f, nil
}

// checkedStore wraps either kind of store: it checks arguments, counts calls
// and names the store in errors.
type checkedStore struct {
	backend Store
	name    string
	metrics metrics
}

func (f *checkedStore) finish(op, key string, took time.Duration, err error) error {
	f.metrics.observe(op, took, err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("store %s: %s %q: %w", f.name, op, key, err)
	}
	return fault.New(fault.Unavailable, "store %s: %s %q: %w", f.name, op, key, err)
}

func (f *checkedStore) Put(ctx context.Context, key string, data []byte) error {
	if err := checkKey(key); err != nil {
		return err
	}
	start := time.Now()
	err := f.backend.Put(ctx, key, data)
	return f.finish(opPut, key, time.Since(start), err)
}

func (f *checkedStore) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if offset < 0 {
		return nil, fault.New(fault.Invalid, "get %q: the offset %d is negative", key, offset)
	}
	if offset+length < offset {
		length = -1 // negative, or too long to add up
	}
	start := time.Now()
	body, err := f.backend.Get(ctx, key, offset, length)
	err = f.finish(opGet, key, time.Since(start), err)
	if err != nil {
		return nil, err
	}
	return &namedBody{ReadCloser: body, store: f.name, key: key}, nil
}

func (f *checkedStore) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := checkPrefix(prefix); err != nil {
			yield(Object{}, err)
			return
		}
		// The time that the caller spends on each object is left out of the metric.
		var took time.Duration
		start := time.Now()
		for object, err := range f.backend.List(ctx, prefix, after) {
			took += time.Since(start)
			if err != nil {
				yield(Object{}, f.finish(opList, prefix, took, err))
				return
			}
			more := yield(object, nil)
			start = time.Now()
			if !more {
				break
			}
		}
		f.metrics.observe(opList, took+time.Since(start), nil)
	}
}

func (f *checkedStore) Folders(ctx context.Context, prefix string) ([]string, error) {
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	start := time.Now()
	names, err := f.backend.Folders(ctx, prefix)
	err = f.finish(opFolders, prefix, time.Since(start), err)
	if err != nil {
		return nil, err
	}
	return names, nil
}

func (f *checkedStore) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	start := time.Now()
	err := f.backend.Delete(ctx, keys...)
	return f.finish(opDelete, keys[0], time.Since(start), err)
}

func (f *checkedStore) Exists(ctx context.Context, keys ...string) ([]bool, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	found, err := f.backend.Exists(ctx, keys...)
	return found, f.finish(opGet, keys[0], time.Since(start), err)
}

func (f *checkedStore) Purge(ctx context.Context, prefix string) (bool, error) {
	if err := checkPrefix(prefix); err != nil {
		return false, err
	}
	start := time.Now()
	found, err := f.backend.Purge(ctx, prefix)
	return found, f.finish(opDelete, prefix, time.Since(start), err)
}

func (f *checkedStore) Close() error { return f.backend.Close() }

// namedBody marks a failed read as the store's failure, so that a caller can
// tell a broken connection from an object that is too short.
type namedBody struct {
	io.ReadCloser
	store, key string
}

func (b *namedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fault.New(fault.Unavailable, "store %s: read %q: %w", b.store, b.key, err)
	}
	return n, err
}
