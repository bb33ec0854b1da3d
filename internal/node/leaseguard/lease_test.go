package leaseguard

import (
	"context"
	"errors"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lease"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func newLease(t *testing.T) *Lease {
	l := NewLease("cluster", claim.Holder{Node: "n1", Enrollment: 3})
	t.Cleanup(l.End)
	return l
}

// renewFor gives a lease that ends after span.
func renewFor(l *Lease, span time.Duration) { l.Renewed(Now() - lease.Raft + span) }

func want(t *testing.T, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Fatalf("got %v, want %v", got, wanted)
	}
}

// tree reports what is done to it.
type tree chan string

func (f tree) Freeze(context.Context) error { f <- "frozen"; return nil }
func (f tree) Thaw() error                  { f <- "thawed"; return nil }

func (f tree) is(t *testing.T, state string) {
	t.Helper()
	select {
	case got := <-f:
		if got != state {
			t.Fatalf("the host is %s, want %s", got, state)
		}
	case <-bounded(t).Done():
		t.Fatalf("the host is never %s", state)
	}
}

func guarded(ctx context.Context, l *Lease) tree {
	f := make(tree, 8)
	l.FreezeOnLapse(ctx, f)
	return f
}

func TestHostsAreFrozenUnaskedWhenTheLeaseRunsOutAndThawedByTheNext(t *testing.T) {
	l := newLease(t)
	renewFor(l, 20*time.Millisecond)
	early := guarded(t.Context(), l)
	early.is(t, "frozen")
	late := guarded(t.Context(), l)
	late.is(t, "frozen")
	if l.Valid() || !l.NeedsWitness() {
		t.Fatal("the lease is valid during the lapse")
	}
	go renewFor(l, time.Hour)
	want(t, l.Await(bounded(t)), nil)
	early.is(t, "thawed")
	late.is(t, "thawed")
}

func TestAHostThatStopsDuringALapseIsLetGo(t *testing.T) {
	l := newLease(t)
	running, stop := context.WithCancel(t.Context())
	host := guarded(running, l)
	host.is(t, "frozen")
	stop()
	host.is(t, "thawed")
	want(t, l.Await(running), context.Canceled)
}

func TestAnEndedLeaseFreezesItsHostsAndNothingBringsItBack(t *testing.T) {
	l := newLease(t)
	l.Alone()
	host := guarded(t.Context(), l)
	go l.End()
	<-l.Over().Done()
	if l.Valid() {
		t.Error("whoever hears of the end still finds the lease valid")
	}
	host.is(t, "frozen")
	renewFor(l, time.Hour)
	l.EndAlone()
	l.Alone()
	want(t, l.Await(bounded(t)), ErrOver)
	want(t, l.Witness(t.Context(), storetest.Dir(t)), store.ErrFenced)
}

func TestALoneNodeNeedsNoLeaseAndGetsOneWhenAnotherJoins(t *testing.T) {
	l := newLease(t)
	renewFor(l, -time.Millisecond)
	l.Alone()
	if !l.Valid() || l.NeedsWitness() {
		t.Fatal("a lone node needs a lease")
	}
	before := Now()
	l.EndAlone()
	after := Now()
	l.EndAlone()
	if until := time.Duration(l.until.Load()); until < before+lease.Raft || until > after+lease.Raft {
		t.Errorf("a node that had company from %s has its lease until %s", before, until)
	}
}

func TestAWitnessLeaseNeedsProofThatThereIsNoMarkerAndRunsFromTheAsk(t *testing.T) {
	l, s, ctx := newLease(t), &storetest.Faulty{Store: storetest.Dir(t)}, bounded(t)
	renewFor(l, -time.Millisecond)
	if err := l.Witness(ctx, s); err == nil || l.Valid() || l.Ended() {
		t.Fatalf("an empty store gave %v; valid %t, ended %t", err, l.Valid(), l.Ended())
	}
	want(t, store.Enroll(ctx, s, l.Enrollment), nil)
	var reached time.Duration
	s.SetHook(func(_ context.Context, call storetest.Call) error {
		if !call.After {
			reached = Now()
		}
		return nil
	})
	before := Now()
	want(t, l.Witness(ctx, s), nil)
	if until := time.Duration(l.until.Load()); until < before+lease.Witness || until > reached+lease.Witness {
		t.Errorf("a read that reached the store at %s gives a lease until %s", reached, until)
	}
	want(t, store.Fence(ctx, s, l.Enrollment), nil)
	want(t, l.Witness(ctx, s), store.ErrFenced)
	want(t, l.Await(ctx), ErrOver)
}

func TestWhoeverWaitsForAnEnrollmentGetsTheNextOrWhyNoneIsComing(t *testing.T) {
	guard, l, why := New(), newLease(t), errors.New("no quorum")
	go guard.Stall(why)
	_, err := guard.AwaitLease(bounded(t))
	want(t, err, why)
	want(t, guard.Stalled(), why)

	guard.Stall(nil)
	go guard.Begin(l)
	if got, err := guard.AwaitLease(bounded(t)); got != l {
		t.Fatalf("got %v and %v", got, err)
	}
	guard.Stall(why)
	if got, _ := guard.AwaitLease(bounded(t)); got != l || guard.Stalled() != nil {
		t.Error("a stall counts while the enrollment stands")
	}
}
