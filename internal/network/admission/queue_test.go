package admission

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type outcome struct {
	ticket *Ticket
	err    error
}

// queueUp returns once the request is waiting or answered.
func queueUp(ctx context.Context, q *Queue) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		ticket, err := q.Enter(ctx, time.Now())
		done <- outcome{ticket, err}
	}()
	synctest.Wait()
	return done
}

func wantRefusal(t *testing.T, got outcome, reason string) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](got.err); !ok || refusal.Reason != reason || got.ticket != nil {
		t.Fatalf("got %+v, want refusal %q", got, reason)
	}
}

func TestWaitersSignalOnceAndHaveTheirTicketsWhenOpenReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var signals atomic.Int32
		q := NewLimiter(Limits{}).NewQueue(func() { signals.Add(1) })
		first, second := queueUp(t.Context(), q), queueUp(t.Context(), q)
		if _, open := q.TryEnter(false); open || signals.Load() != 1 {
			t.Fatalf("open %v after %d signals", open, signals.Load())
		}
		q.Open(Target{Build: "b1"})
		if q.InFlight() != 2 || q.Waiting() != 0 {
			t.Fatalf("%d in flight, %d waiting", q.InFlight(), q.Waiting())
		}
		for _, got := range []outcome{<-first, <-second} {
			if got.err != nil || !got.ticket.Waited() || got.ticket.Target().Build != "b1" {
				t.Fatalf("got %+v", got)
			}
		}
	})
}

func TestEachLimitRefusesByNameAndFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter(Limits{PerHost: 2, PerNode: 3, Hold: time.Minute})
		a, b := limiter.NewQueue(nil), limiter.NewQueue(nil)
		ctx, cancel := context.WithCancel(t.Context())
		leaver, patient, fenced := queueUp(ctx, a), queueUp(t.Context(), a), queueUp(t.Context(), b)
		wantRefusal(t, <-queueUp(ctx, a), ReasonHostFull)
		wantRefusal(t, <-queueUp(ctx, b), ReasonNodeFull)
		cancel()
		if got := <-leaver; !errors.Is(got.err, context.Canceled) {
			t.Fatalf("got %+v", got)
		}
		b.Refuse(Refusal{Reason: "fenced"})
		wantRefusal(t, <-fenced, "fenced")
		wantRefusal(t, <-queueUp(t.Context(), b), "fenced")
		wantRefusal(t, <-patient, ReasonHoldTimeout)
		if limiter.Waiting() != 0 {
			t.Fatalf("%d slots are still taken", limiter.Waiting())
		}
	})
}

func TestOnlyTicketsThatAreNotQuietPostponeSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewLimiter(Limits{}).NewQueue(nil)
		q.Open(Target{})
		ticket, _ := q.TryEnter(false)
		time.Sleep(time.Hour)
		if _, held := q.HoldIfIdle(time.Minute); held || q.Quiet() != 0 {
			t.Fatal("a request in flight did not count as activity")
		}
		ticket.Leave()
		time.Sleep(20 * time.Second)
		if remaining, held := q.HoldIfIdle(time.Minute); held || remaining != 40*time.Second {
			t.Fatalf("held %v, %v remaining", held, remaining)
		}
		time.Sleep(40 * time.Second)
		ping, _ := q.TryEnter(true)
		ping.Leave()
		if _, held := q.HoldIfIdle(time.Minute); !held {
			t.Fatal("a quiet ticket counted as activity")
		}
		if _, open := q.TryEnter(false); open {
			t.Fatal("the queue is still open")
		}
	})
}

func TestDrainCutsStreamsAfterTheGraceAndTheRestAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewLimiter(Limits{}).NewQueue(nil)
		q.Open(Target{})
		began := time.Now()
		var tickets [4]*Ticket
		var cutAt [4]time.Duration
		for i := range tickets {
			tickets[i], _ = q.TryEnter(false)
			tickets[i].OnCut(func() { cutAt[i] = time.Since(began) })
		}
		tickets[0].Stream()
		time.AfterFunc(2*time.Second, tickets[1].Stream)
		time.AfterFunc(3*time.Second, tickets[2].Leave)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		q.Drain(ctx, time.Second)
		if want := [4]time.Duration{time.Second, 2 * time.Second, 0, time.Minute}; cutAt != want || q.InFlight() != 0 {
			t.Fatalf("cut at %v, want %v; %d in flight", cutAt, want, q.InFlight())
		}
		told := false
		tickets[3].OnCut(func() { told = true })
		if !told {
			t.Fatal("a request that registers late is not told of its cut")
		}
	})
}

func TestRerouteDrainsOnlyTheTicketsToTheOldTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewLimiter(Limits{}).NewQueue(nil)
		q.Open(Target{Build: "old"})
		request, _ := q.TryEnter(false)
		stream, _ := q.TryEnter(false)
		q.Hold()
		waiter := queueUp(t.Context(), q)
		drain := q.Reroute(Target{Build: "new"})
		later, _ := q.TryEnter(false)
		var cut []string
		for _, ticket := range []*Ticket{stream, (<-waiter).ticket, later} {
			ticket.Stream()
			ticket.OnCut(func() { cut = append(cut, ticket.Target().Build) })
		}
		began := time.Now()
		time.AfterFunc(3*time.Second, request.Leave)
		drain(t.Context(), time.Second)
		if took := time.Since(began); took != 3*time.Second || !slices.Equal(cut, []string{"old"}) || q.InFlight() != 2 || later.Target().Build != "new" {
			t.Fatalf("took %v and cut %v; %d in flight, the last to %q", took, cut, q.InFlight(), later.Target().Build)
		}
	})
}

func TestUnderRandomUseNoTicketOutlivesADrainAndNothingLeaks(t *testing.T) {
	for seed := range uint64(8) {
		limiter := NewLimiter(Limits{PerHost: 6, Hold: 2 * time.Millisecond})
		q := limiter.NewQueue(nil)
		var admitted atomic.Int64
		var clients sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for id := range uint64(8) {
			clients.Go(func() {
				for random := rand.New(rand.NewPCG(seed, id+1)); ctx.Err() == nil; runtime.Gosched() {
					if enterAtRandom(ctx, t, q, random) {
						admitted.Add(1)
					}
				}
			})
		}
		random := rand.New(rand.NewPCG(seed, 0))
		for round := 0; round < 200 || admitted.Load() < 500; round++ {
			q.Open(Target{Build: "b1"})
			runtime.Gosched()
			if random.IntN(2) == 0 {
				q.Hold()
			} else {
				q.Refuse(Refusal{Reason: "fenced"})
			}
			deadline, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(100))*time.Microsecond)
			q.Drain(deadline, 0)
			cancel()
			if n := q.InFlight(); n != 0 {
				t.Errorf("seed %d: %d tickets outlived a drain", seed, n)
			}
		}
		stop()
		clients.Wait()
		if limiter.Waiting() != 0 || q.Waiting() != 0 || q.active != 0 {
			t.Fatalf("seed %d: %d slots, %d waiters and %d tickets are left", seed, limiter.Waiting(), q.Waiting(), q.active)
		}
	}
}

func enterAtRandom(ctx context.Context, t *testing.T, q *Queue, random *rand.Rand) (admitted bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(3000))*time.Microsecond)
	defer cancel()
	ticket, open := q.TryEnter(random.IntN(2) == 0)
	if !open {
		var err error
		ticket, err = q.Enter(ctx, time.Now())
		if err != nil {
			return false
		}
	}
	if ticket.Target().Build != "b1" {
		t.Error("a ticket leads nowhere")
	}
	var over atomic.Bool
	ticket.OnCut(func() {
		if over.Swap(true) {
			t.Error("a ticket was cut twice, or after it had left")
		}
	})
	if random.IntN(3) == 0 {
		ticket.Stream()
	}
	runtime.Gosched()
	ticket.Leave()
	over.Store(true)
	ticket.Leave()
	return true
}
