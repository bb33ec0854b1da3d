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
	pass *Ticket
	err  error
}

// queueUp returns once the request is waiting or answered.
func queueUp(ctx context.Context, d *Queue) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		pass, err := d.Enter(ctx, time.Now())
		done <- outcome{pass, err}
	}()
	synctest.Wait()
	return done
}

func wantRefusal(t *testing.T, got outcome, reason string) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](got.err); !ok || refusal.Reason != reason || got.pass != nil {
		t.Fatalf("got %+v, want refusal %q", got, reason)
	}
}

func TestWaitersKnockOnceAndHaveTheirPassesWhenOpenReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var knocks atomic.Int32
		d := NewLimiter(Limits{}).NewQueue(func() { knocks.Add(1) })
		first, second := queueUp(t.Context(), d), queueUp(t.Context(), d)
		if _, open := d.TryEnter(false); open || knocks.Load() != 1 {
			t.Fatalf("open %v after %d knocks", open, knocks.Load())
		}
		d.Open(Target{Build: "b1"})
		if d.InFlight() != 2 || d.Waiting() != 0 {
			t.Fatalf("%d in flight, %d waiting", d.InFlight(), d.Waiting())
		}
		for _, got := range []outcome{<-first, <-second} {
			if got.err != nil || !got.pass.Waited() || got.pass.Target().Build != "b1" {
				t.Fatalf("got %+v", got)
			}
		}
	})
}

func TestEachLimitRefusesByNameAndFreesItsSeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lobby := NewLimiter(Limits{PerHost: 2, PerNode: 3, Hold: time.Minute})
		a, b := lobby.NewQueue(nil), lobby.NewQueue(nil)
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
		if lobby.Waiting() != 0 {
			t.Fatalf("%d seats are still taken", lobby.Waiting())
		}
	})
}

func TestOnlyPassesThatAreNotQuietPostponeSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewLimiter(Limits{}).NewQueue(nil)
		d.Open(Target{})
		pass, _ := d.TryEnter(false)
		time.Sleep(time.Hour)
		if _, held := d.HoldIfQuiet(time.Minute); held || d.Quiet() != 0 {
			t.Fatal("a request in flight did not count as activity")
		}
		pass.Leave()
		time.Sleep(20 * time.Second)
		if remaining, held := d.HoldIfQuiet(time.Minute); held || remaining != 40*time.Second {
			t.Fatalf("held %v, %v remaining", held, remaining)
		}
		time.Sleep(40 * time.Second)
		ping, _ := d.TryEnter(true)
		ping.Leave()
		if _, held := d.HoldIfQuiet(time.Minute); !held {
			t.Fatal("a quiet pass counted as activity")
		}
		if _, open := d.TryEnter(false); open {
			t.Fatal("the door is still open")
		}
	})
}

func TestDrainCutsStreamsAfterTheGraceAndTheRestAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewLimiter(Limits{}).NewQueue(nil)
		d.Open(Target{})
		began := time.Now()
		var passes [4]*Ticket
		var cutAt [4]time.Duration
		for i := range passes {
			passes[i], _ = d.TryEnter(false)
			passes[i].OnCut(func() { cutAt[i] = time.Since(began) })
		}
		passes[0].Stream()
		time.AfterFunc(2*time.Second, passes[1].Stream)
		time.AfterFunc(3*time.Second, passes[2].Leave)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		d.Drain(ctx, time.Second)
		if want := [4]time.Duration{time.Second, 2 * time.Second, 0, time.Minute}; cutAt != want || d.InFlight() != 0 {
			t.Fatalf("cut at %v, want %v; %d in flight", cutAt, want, d.InFlight())
		}
		told := false
		passes[3].OnCut(func() { told = true })
		if !told {
			t.Fatal("a request that registers late is not told of its cut")
		}
	})
}

func TestRerouteDrainsOnlyThePassesToTheOldTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewLimiter(Limits{}).NewQueue(nil)
		d.Open(Target{Build: "old"})
		request, _ := d.TryEnter(false)
		stream, _ := d.TryEnter(false)
		d.Hold()
		waiter := queueUp(t.Context(), d)
		drain := d.Reroute(Target{Build: "new"})
		later, _ := d.TryEnter(false)
		var cut []string
		for _, pass := range []*Ticket{stream, (<-waiter).pass, later} {
			pass.Stream()
			pass.OnCut(func() { cut = append(cut, pass.Target().Build) })
		}
		began := time.Now()
		time.AfterFunc(3*time.Second, request.Leave)
		drain(t.Context(), time.Second)
		if took := time.Since(began); took != 3*time.Second || !slices.Equal(cut, []string{"old"}) || d.InFlight() != 2 || later.Target().Build != "new" {
			t.Fatalf("took %v and cut %v; %d in flight, the last to %q", took, cut, d.InFlight(), later.Target().Build)
		}
	})
}

func TestUnderRandomUseNoPassOutlivesADrainAndNothingLeaks(t *testing.T) {
	for seed := range uint64(8) {
		lobby := NewLimiter(Limits{PerHost: 6, Hold: 2 * time.Millisecond})
		d := lobby.NewQueue(nil)
		var admitted atomic.Int64
		var clients sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for id := range uint64(8) {
			clients.Go(func() {
				for random := rand.New(rand.NewPCG(seed, id+1)); ctx.Err() == nil; runtime.Gosched() {
					if visitAtRandom(ctx, t, d, random) {
						admitted.Add(1)
					}
				}
			})
		}
		random := rand.New(rand.NewPCG(seed, 0))
		for round := 0; round < 200 || admitted.Load() < 500; round++ {
			d.Open(Target{Build: "b1"})
			runtime.Gosched()
			if random.IntN(2) == 0 {
				d.Hold()
			} else {
				d.Refuse(Refusal{Reason: "fenced"})
			}
			deadline, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(100))*time.Microsecond)
			d.Drain(deadline, 0)
			cancel()
			if n := d.InFlight(); n != 0 {
				t.Errorf("seed %d: %d passes outlived a drain", seed, n)
			}
		}
		stop()
		clients.Wait()
		if lobby.Waiting() != 0 || d.Waiting() != 0 || d.active != 0 {
			t.Fatalf("seed %d: %d seats, %d waiters and %d passes are left", seed, lobby.Waiting(), d.Waiting(), d.active)
		}
	}
}

func visitAtRandom(ctx context.Context, t *testing.T, d *Queue, random *rand.Rand) (admitted bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(3000))*time.Microsecond)
	defer cancel()
	pass, open := d.TryEnter(random.IntN(2) == 0)
	if !open {
		var err error
		if pass, err = d.Enter(ctx, time.Now()); err != nil {
			return false
		}
	}
	if pass.Target().Build != "b1" {
		t.Error("a pass leads nowhere")
	}
	var over atomic.Bool
	pass.OnCut(func() {
		if over.Swap(true) {
			t.Error("a pass was cut twice, or after it had left")
		}
	})
	if random.IntN(3) == 0 {
		pass.Stream()
	}
	runtime.Gosched()
	pass.Leave()
	over.Store(true)
	pass.Leave()
	return true
}
