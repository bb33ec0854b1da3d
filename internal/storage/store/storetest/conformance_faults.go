package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
)

func atomicPuts(t *testing.T, s store.Store) {
	const size = 128 << 10
	must(t, s.Put(t.Context(), "k", make([]byte, size)))
	group, ctx := errgroup.WithContext(t.Context())
	for i := range byte(24) {
		group.Go(func() error { return s.Put(ctx, "k", bytes.Repeat([]byte{i}, size)) })
		group.Go(func() error {
			got, err := store.Read(ctx, s, "k", 0, -1)
			if err == nil && (len(got) != size || bytes.Count(got, got[:1]) != size) {
				return fmt.Errorf("read a mixed object of %d bytes", len(got))
			}
			return err
		})
	}
	must(t, group.Wait())
}

func putsBesideDeletes(t *testing.T, s store.Store) {
	group, ctx := errgroup.WithContext(t.Context())
	for writer := range 3 {
		key := fmt.Sprintf("a/b/c/%d", writer)
		group.Go(func() error {
			for range 50 {
				if err := s.Put(ctx, key, []byte("x")); err != nil {
					return err
				}
				if _, err := store.Read(ctx, s, key, 0, -1); err != nil {
					return err
				}
				if err := s.Delete(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	same(t, "what is left", Keys(t, s, "", ""), nil)
}

func listError(ctx context.Context, s store.Store, prefix string) error {
	for _, err := range s.List(ctx, prefix, "") {
		if err != nil {
			return err
		}
	}
	return nil
}

// Errors makes one call of each kind on key and its folder, and returns the results.
func Errors(ctx context.Context, s store.Store, folder, name string) map[Op]error {
	results := map[Op]error{Put: s.Put(ctx, folder+name, []byte("x"))}
	_, results[Get] = store.Read(ctx, s, folder+name, 0, -1)
	results[List] = listError(ctx, s, folder)
	_, results[Folders] = s.Folders(ctx, folder)
	results[Delete] = s.Delete(ctx, folder+name)
	return results
}

func badKeys(t *testing.T, s store.Store) {
	for _, folder := range []string{"/", "../", "a/../", "./", "a//", "A/", "a b/", "é/", "a\x00/", strings.Repeat("a", 256) + "/"} {
		for op, err := range Errors(t.Context(), s, folder, "k") {
			if fault.CodeOf(err) != fault.Invalid {
				t.Errorf("%s in %q: %v", op, folder, err)
			}
		}
	}
	_, negative := s.Get(t.Context(), "k", -1, 1)
	for _, err := range []error{negative, s.Put(t.Context(), "", nil), s.Put(t.Context(), "a/", nil), listError(t.Context(), s, "a")} {
		if fault.CodeOf(err) != fault.Invalid {
			t.Errorf("got %v, want a refusal", err)
		}
	}
	same(t, "what was written", Keys(t, s, "", ""), nil)
}

func cancelledAndClosed(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for op, err := range Errors(ctx, s, "a/", "k") {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled %s: %v", op, err)
		}
	}
	must(t, s.Close())
	for op, err := range Errors(t.Context(), s, "a/", "k") {
		if fault.CodeOf(err) != fault.Unavailable {
			t.Errorf("%s after Close: %v", op, err)
		}
	}
}

func selfTest(t *testing.T, s store.Store) {
	must(t, store.Check(t.Context(), s))
	same(t, "what is left", Keys(t, s, "", ""), nil)
}

func markers(t *testing.T, s store.Store) {
	ctx := t.Context()
	one, two, ten := store.Enrollment{Cluster: "c", Number: 1}, store.Enrollment{Cluster: "c", Number: 2}, store.Enrollment{Cluster: "c", Number: 10}
	if err := store.Unfenced(ctx, s, one); err == nil || errors.Is(err, store.ErrFenced) {
		t.Errorf("before enrolling: %v", err)
	}
	must(t, errors.Join(store.Enroll(ctx, s, one), store.Enroll(ctx, s, ten), store.Fence(ctx, s, ten), store.Fence(ctx, s, two)))
	must(t, store.Unfenced(ctx, s, one))
	must(t, errors.Join(store.Fence(ctx, s, one), store.Fence(ctx, s, one), store.Enroll(ctx, s, one)))
	for _, enrollment := range []store.Enrollment{one, two, ten} {
		if err := store.Unfenced(ctx, s, enrollment); !errors.Is(err, store.ErrFenced) {
			t.Errorf("fenced enrollment %v: %v", enrollment, err)
		}
	}
	same(t, "markers", Keys(t, s, "enrollments/c/10/", ""), []string{"enrollments/c/10/fenced", "enrollments/c/10/joining"})
}

func clusterMarkers(t *testing.T, s store.Store) {
	ctx := t.Context()
	early, late, other := store.Enrollment{Cluster: "c", Number: 1}, store.Enrollment{Cluster: "c", Number: 2}, store.Enrollment{Cluster: "c2", Number: 1}
	must(t, errors.Join(store.Enroll(ctx, s, early), store.Enroll(ctx, s, other), store.FenceCluster(ctx, s, "c")))
	if err := store.Enroll(ctx, s, late); !errors.Is(err, store.ErrClusterFenced) || !errors.Is(err, store.ErrFenced) {
		t.Errorf("enrolling in a fenced cluster: %v", err)
	}
	for _, enrollment := range []store.Enrollment{early, late} {
		if err := store.Unfenced(ctx, s, enrollment); !errors.Is(err, store.ErrFenced) {
			t.Errorf("enrollment %v: %v", enrollment, err)
		}
	}
	must(t, errors.Join(store.Enroll(ctx, s, other), store.Unfenced(ctx, s, other)))
	clusters, err := store.Clusters(ctx, s)
	must(t, err)
	same(t, "clusters", clusters, []string{"c", "c2"})
}
