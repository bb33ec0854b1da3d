package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// gated is work that numbers its runs, and ends each when it is told to.
type gated struct {
	runs   atomic.Int64
	finish chan error
}

func newGated() *gated { return &gated{finish: make(chan error)} }

func (g *gated) do() (int64, error) { return g.runs.Add(1), <-g.finish }

func TestCallersWhoComeDuringARunShareTheNextAndItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var work Work[int64]
		var callers sync.WaitGroup
		g, broke := newGated(), errors.New("it broke")
		work.Start(g.do)
		synctest.Wait()
		for range 5 {
			callers.Go(func() {
				if run, err := work.Next(t.Context(), g.do); run != 2 || !errors.Is(err, broke) {
					t.Errorf("got run %d and %v", run, err)
				}
			})
		}
		synctest.Wait()
		if g.runs.Load() != 1 {
			t.Error("two runs overlap")
		}
		g.finish <- nil
		g.finish <- broke
		callers.Wait()
		close(g.finish)
		if run, err := work.Next(t.Context(), g.do); run != 3 || err != nil {
			t.Errorf("after a pause: run %d and %v", run, err)
		}
	})
}

func TestACallerWhoLeavesDoesNotEndTheRunForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var work Work[int64]
		g := newGated()
		work.Start(g.do)
		synctest.Wait()
		gone, leave := context.WithCancel(t.Context())
		leave()
		if _, err := work.Next(gone, g.do); !errors.Is(err, context.Canceled) {
			t.Errorf("the one who left got %v", err)
		}
		go func() { synctest.Wait(); close(g.finish) }()
		if run, err := work.Next(t.Context(), g.do); run != 2 || err != nil {
			t.Errorf("the one who stayed got run %d and %v", run, err)
		}
	})
}

func TestKeysWaitForNoOtherAndAreForgottenWithTheirLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int64]
		var callers sync.WaitGroup
		g := newGated()
		for _, key := range []string{"a", "a", "a", "b"} {
			callers.Go(func() { _, _ = group.Next(t.Context(), key, g.do) })
			synctest.Wait()
		}
		if g.runs.Load() != 2 || group.Callers("a") != 3 || group.Callers("c") != 0 {
			t.Errorf("%d runs, and %d callers under one key", g.runs.Load(), group.Callers("a"))
		}
		close(g.finish)
		callers.Wait()
		if g.runs.Load() != 3 || len(group.works) != 0 {
			t.Errorf("%d runs, and %d keys are left", g.runs.Load(), len(group.works))
		}
	})
}
