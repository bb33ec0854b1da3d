package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"torpor/internal/storage/store"
)

// Conformance checks the promises of store.Store. Each call of open must return
// an empty store.
func Conformance(t *testing.T, open func(*testing.T) store.Store) {
	for _, c := range []struct {
		name string
		run  func(*testing.T, store.Store)
	}{
		{"objects read back as last written", readsBack},
		{"ranges are cut to the object", ranges},
		{"missing keys and folders are not found", notFound},
		{"listings are in key order from any key", keyOrder},
		{"long listings and deletes are complete", manyKeys},
		{"folders are sorted and never empty", folders},
		{"readers never see part of an object", atomicPuts},
		{"puts survive deletes in the same folder", putsBesideDeletes},
		{"bad keys are refused", badKeys},
		{"cancelled calls and a closed store fail", cancelledAndClosed},
		{"the self-test passes and leaves nothing", selfTest},
		{"a fence marker is seen by its enrollment only", markers},
		{"a cluster's fence covers its present and future enrollments only", clusterMarkers},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, open(t)) })
	}
}

// Keys lists the keys below prefix that sort after the given one.
func Keys(t testing.TB, s store.Store, prefix, after string) []string {
	t.Helper()
	var keys []string
	for object, err := range s.List(t.Context(), prefix, after) {
		must(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func putAll(t testing.TB, s store.Store, keys ...string) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for _, key := range keys {
		group.Go(func() error { return s.Put(t.Context(), key, []byte(key)) })
	}
	must(t, group.Wait())
}

func readsBack(t *testing.T, s store.Store) {
	for _, size := range []int{0, 0, 1, 9 << 20, 4096, 0} {
		want := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		must(t, s.Put(t.Context(), "a/b/c", want))
		got, err := store.Read(t.Context(), s, "a/b/c", 0, -1)
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("wrote %d bytes, read %d others: %v", size, len(got), err)
		}
		same(t, "keys", Keys(t, s, "", ""), []string{"a/b/c"})
		for object := range s.List(t.Context(), "a/", "") {
			if object.Size != int64(size) {
				t.Errorf("listed size %d, want %d", object.Size, size)
			}
		}
	}
}

func ranges(t *testing.T, s store.Store) {
	for _, text := range []string{"0123456789", ""} {
		must(t, s.Put(t.Context(), "k", []byte(text)))
		for _, offset := range []int64{0, 3, 9, 10, 50} {
			for _, length := range []int64{-1, 0, 1, 7, 100, math.MaxInt64} {
				want := text[min(offset, int64(len(text))):]
				if length >= 0 {
					want = want[:min(length, int64(len(want)))]
				}
				if got, err := store.Read(t.Context(), s, "k", offset, length); err != nil || string(got) != want {
					t.Errorf("%d bytes from %d of %q: %q, %v", length, offset, text, got, err)
				}
			}
		}
	}
}

func notFound(t *testing.T, s store.Store) {
	putAll(t, s, "a/b")
	for _, key := range []string{"x", "x/y", "a", "a/c", "a/b/c"} {
		for _, length := range []int64{-1, 0} {
			if _, err := store.Read(t.Context(), s, key, 0, length); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("get %s, length %d: %v", key, length, err)
			}
		}
		must(t, s.Delete(t.Context(), key))
	}
	same(t, "below nothing", Keys(t, s, "x/", ""), nil)
	same(t, "below an object", Keys(t, s, "a/b/", ""), nil)
	same(t, "what is left", Keys(t, s, "", ""), []string{"a/b"})
}

func keyOrder(t *testing.T, s store.Store) {
	keys := []string{"o/z", "p/.x", "p/a-b", "p/a.b/c", "p/a/b", "p/a/c/d", "p/a/c0", "p/a0", "p/a_", "p/b", "pa/x"}
	putAll(t, s, keys...)
	for _, prefix := range []string{"", "p/", "p/a/"} {
		for _, after := range append([]string{"", "a", "p/", "p/a", "p/a/", "p/a/bb", "p/a/c", "q"}, keys...) {
			want := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !strings.HasPrefix(k, prefix) || k <= after })
			same(t, fmt.Sprintf("below %q after %q", prefix, after), Keys(t, s, prefix, after), want)
		}
	}
	for object, err := range s.List(t.Context(), "p/a/", "") {
		must(t, err)
		same(t, "the first key", []string{object.Key}, []string{"p/a/b"})
		break
	}
}

func manyKeys(t *testing.T, s store.Store) {
	var keys []string
	for i := range 1100 {
		keys = append(keys, fmt.Sprintf("m/%s/%04d", []string{"a-b", "a"}[i/600], i))
	}
	putAll(t, s, keys...)
	same(t, "all", Keys(t, s, "m/", ""), keys)
	same(t, "after one", Keys(t, s, "m/", keys[20]), keys[21:])
	must(t, s.Delete(t.Context(), keys[1:]...))
	same(t, "after the delete", Keys(t, s, "m/", ""), keys[:1])
}

func folders(t *testing.T, s store.Store) {
	putAll(t, s, "f/a/x", "f/a-b/x", "f/b/deep/er/x", "f/gone/deep/x", "f/object", "g/x")
	must(t, s.Delete(t.Context(), "f/gone/deep/x"))
	for prefix, want := range map[string][]string{"": {"f", "g"}, "f/": {"a", "a-b", "b"}, "f/a/": nil, "none/": nil} {
		got, err := s.Folders(t.Context(), prefix)
		must(t, err)
		same(t, "folders of "+prefix, got, want)
	}
}
