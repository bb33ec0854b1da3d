package store_test

import (
	"context"
	"errors"
	"testing"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

var errInjected = errors.New("injected")

func TestNoEnrollmentEscapesAClusterFenceEvenIfItDies(t *testing.T) {
	const steps = 6 // before and after each of Enroll's three calls
	for fenceAt := range steps {
		for dieAt := fenceAt; dieAt <= steps; dieAt++ {
			s, step := storetest.Dir(t), -1
			faulty := &storetest.Faulty{Store: s}
			faulty.SetHook(func(ctx context.Context, _ storetest.Call) error {
				step++
				if step == fenceAt {
					must(t, store.FenceCluster(ctx, s, first.Cluster))
				}
				if step >= dieAt {
					return errInjected
				}
				return nil
			})
			_ = store.Enroll(t.Context(), faulty, first)
			if step >= fenceAt && store.Unfenced(t.Context(), s, first) == nil {
				t.Errorf("fenced at step %d and dead at step %d, the enrollment may act", fenceAt, dieAt)
			}
		}
	}
}

func TestAnEnrollmentThatBeginsDuringAClusterFenceIsFenced(t *testing.T) {
	for enrollAt := range 4 {
		s, step := storetest.Dir(t), -1
		faulty := &storetest.Faulty{Store: s}
		faulty.SetHook(func(ctx context.Context, _ storetest.Call) error {
			step++
			if step == enrollAt {
				_ = store.Enroll(ctx, s, first)
			}
			return nil
		})
		must(t, store.FenceCluster(t.Context(), faulty, first.Cluster))
		if err := store.Unfenced(t.Context(), s, first); !errors.Is(err, store.ErrFenced) {
			t.Errorf("enrolled at step %d: %v", enrollAt, err)
		}
	}
}
