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

func newRight(t *testing.T) *Lease {
	r := NewLease("cluster", claim.Holder{Node: "n1", Enrollment: 3})
	t.Cleanup(r.End)
	return r
}

// renewFor gives a lease that ends after span.
func renewFor(r *Lease, span time.Duration) { r.Renewed(Now() - lease.Raft + span) }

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

func guarded(ctx context.Context, r *Lease) tree {
	f := make(tree, 8)
	r.Guard(ctx, f)
	return f
}

func TestHostsAreFrozenUnaskedWhenTheLeaseRunsOutAndThawedByTheNext(t *testing.T) {
	r := newRight(t)
	renewFor(r, 20*time.Millisecond)
	early := guarded(t.Context(), r)
	early.is(t, "frozen")
	late := guarded(t.Context(), r)
	if late.is(t, "frozen"); r.Valid() || !r.NeedsWitness() {
		t.Fatal("the right is held during the lapse")
	}
	go renewFor(r, time.Hour)
	want(t, r.Await(bounded(t)), nil)
	early.is(t, "thawed")
	late.is(t, "thawed")
}

func TestAHostThatStopsDuringALapseIsLetGo(t *testing.T) {
	r := newRight(t)
	running, stop := context.WithCancel(t.Context())
	host := guarded(running, r)
	host.is(t, "frozen")
	stop()
	host.is(t, "thawed")
	want(t, r.Await(running), context.Canceled)
}

func TestAnEndedRightFreezesItsHostsAndNothingBringsItBack(t *testing.T) {
	r := newRight(t)
	r.Alone()
	host := guarded(t.Context(), r)
	go r.End()
	if <-r.Over().Done(); r.Valid() {
		t.Error("whoever hears of the end still finds the right held")
	}
	host.is(t, "frozen")
	renewFor(r, time.Hour)
	r.Accompanied()
	r.Alone()
	want(t, r.Await(bounded(t)), ErrOver)
	want(t, r.Witness(t.Context(), storetest.Dir(t)), store.ErrFenced)
}

func TestALoneNodeNeedsNoLeaseAndGetsOneWhenAnotherJoins(t *testing.T) {
	r := newRight(t)
	renewFor(r, -time.Millisecond)
	if r.Alone(); !r.Valid() || r.NeedsWitness() {
		t.Fatal("a lone node needs a lease")
	}
	before := Now()
	r.Accompanied()
	after := Now()
	r.Accompanied()
	if until := time.Duration(r.until.Load()); until < before+lease.Raft || until > after+lease.Raft {
		t.Errorf("a node that had company from %s has its right until %s", before, until)
	}
}

func TestAWitnessLeaseNeedsProofThatThereIsNoMarkerAndRunsFromTheAsk(t *testing.T) {
	r, s, ctx := newRight(t), &storetest.Faulty{Store: storetest.Dir(t)}, bounded(t)
	renewFor(r, -time.Millisecond)
	if err := r.Witness(ctx, s); err == nil || r.Valid() || r.Ended() {
		t.Fatalf("an empty store gave %v; held %t, ended %t", err, r.Valid(), r.Ended())
	}
	want(t, store.Enroll(ctx, s, r.Enrollment), nil)
	var reached time.Duration
	s.SetHook(func(_ context.Context, call storetest.Call) error {
		if !call.After {
			reached = Now()
		}
		return nil
	})
	before := Now()
	want(t, r.Witness(ctx, s), nil)
	if until := time.Duration(r.until.Load()); until < before+lease.Witness || until > reached+lease.Witness {
		t.Errorf("a read that reached the store at %s gives a lease until %s", reached, until)
	}
	want(t, store.Fence(ctx, s, r.Enrollment), nil)
	want(t, r.Witness(ctx, s), store.ErrFenced)
	want(t, r.Await(ctx), ErrOver)
}

func TestWhoeverWaitsForAnEnrollmentGetsTheNextOrWhyNoneIsComing(t *testing.T) {
	tenure, r, why := New(), newRight(t), errors.New("no quorum")
	go tenure.Stall(why)
	_, err := tenure.Standing(bounded(t))
	want(t, err, why)
	want(t, tenure.Stalled(), why)

	tenure.Stall(nil)
	go tenure.Begin(r)
	if got, err := tenure.Standing(bounded(t)); got != r {
		t.Fatalf("got %v and %v", got, err)
	}
	tenure.Stall(why)
	if got, _ := tenure.Standing(bounded(t)); got != r || tenure.Stalled() != nil {
		t.Error("a stall counts while the enrollment stands")
	}
}
