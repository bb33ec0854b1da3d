package store_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

// flawed is a store with one named flaw.
type flawed struct {
	store.Store
	flaw, newest string
}

func (f *flawed) Put(ctx context.Context, key string, data []byte) error {
	f.newest = key
	if f.flaw == "corrupts" {
		data = make([]byte, len(data))
	}
	return f.Store.Put(ctx, key, data)
}

func (f *flawed) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	switch f.flaw {
	case "ignores ranges":
		offset, length = 0, -1
	case "caches not found":
		return nil, store.ErrNotFound
	case "invents objects":
		return io.NopCloser(strings.NewReader("")), nil
	}
	return f.Store.Get(ctx, key, offset, length)
}

func (f *flawed) List(ctx context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	if f.flaw == "ignores start-after" {
		after = ""
	}
	return func(yield func(store.Object, error) bool) {
		var objects []store.Object
		for object, err := range f.Store.List(ctx, prefix, after) {
			if err != nil {
				yield(object, err)
				return
			}
			if f.flaw != "lists late" || object.Key != f.newest {
				objects = append(objects, object)
			}
		}
		if f.flaw == "lists backwards" {
			slices.Reverse(objects)
		}
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}

func (f *flawed) Delete(ctx context.Context, keys ...string) error {
	if f.flaw == "ignores deletes" {
		return nil
	}
	return f.Store.Delete(ctx, keys...)
}

func TestTheSelfTestNamesEachFlawAndCleansUp(t *testing.T) {
	for flaw, words := range map[string]string{
		"corrupts": "does not read back", "caches not found": "does not read back", "invents objects": "never written",
		"ignores ranges": "ranged read", "ignores start-after": "start after", "lists late": "stale",
		"lists backwards": "key order", "ignores deletes": "deleted object",
	} {
		t.Run(flaw, func(t *testing.T) {
			s := storetest.Dir(t)
			says(t, store.Check(t.Context(), &flawed{Store: s, flaw: flaw}), words)
			if left := storetest.Keys(t, s, "", ""); left != nil && flaw != "ignores deletes" {
				t.Errorf("left %q", left)
			}
		})
	}
}

func TestTheSelfTestFailsWhenAnyKindOfCallDoes(t *testing.T) {
	s := &storetest.Faulty{Store: storetest.Dir(t)}
	for _, op := range []storetest.Op{storetest.Put, storetest.Get, storetest.List, storetest.Folders, storetest.Delete} {
		for _, after := range []bool{false, true} {
			s.SetHook(func(_ context.Context, call storetest.Call) error {
				if call.Op == op && call.After == after {
					return errors.New("broken " + string(op))
				}
				return nil
			})
			says(t, store.Check(t.Context(), s), "broken "+string(op))
		}
	}
	s.SetHook(nil)
	must(t, store.Check(t.Context(), s))
}
