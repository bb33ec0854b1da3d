package meter

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store/storetest"
)

const ada = "ada.localhost"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// node is a meter in a cluster of its own, with one host.
type node struct {
	*Meter
	t     *testing.T
	store *storetest.Faulty
	state atomic.Pointer[state.State]
	claim *claim.Claim
}

func (n *node) State() *state.State                        { return n.state.Load() }
func (n *node) Sync(context.Context) (*state.State, error) { return n.State(), nil }

func (n *node) setHosts(claims ...*claim.Claim) {
	s, err := state.Restore(func(yield func(state.Record, error) bool) {
		yield(state.Meta{}, nil)
		for _, c := range claims {
			yield(state.Host{Claim: c}, nil)
		}
	})
	must(n.t, err)
	n.state.Store(s)
}

func newNode(t *testing.T) *node {
	n := &node{t: t, store: &storetest.Faulty{Store: storetest.Dir(t)}, claim: new(claim.Claim)}
	n.claim.Identity = claim.Identity{Name: ada, Incarnation: "1", App: "default/app"}
	n.setHosts(n.claim)
	n.Meter = New(Config{Unsent: filepath.Join(t.TempDir(), "unsent"), Cluster: n, Peers: new(rpc.Exchange), Store: n.store, Key: crypt.NewKey(), SureTime: time.Now, Log: slog.New(slog.DiscardHandler)})
	return n
}

// running runs a test on a clock of its own, beside a meter that does its periodic work.
func running(t *testing.T, test func(*testing.T, *node)) {
	// The ledger's codecs make their channels at first use, which must be outside a bubble.
	first := newNode(t)
	first.request()
	must(t, first.flush(t.Context(), ""))
	first.inStore(present().Month())
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		ctx, cancel := context.WithCancel(t.Context())
		var run sync.WaitGroup
		run.Go(func() { n.Run(ctx) })
		defer run.Wait()
		defer cancel()
		test(t, n)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (n *node) request() {
	traffic := n.Begin(ada)
	traffic.Requested()
	traffic.Received(2)
	traffic.Sent(3)
	traffic.End()
}

// inStore returns what a crash would leave of the host's usage.
func (n *node) inStore(span usage.Span) (sum usage.Record) {
	n.t.Helper()
	view, err := ledger.New(n.store.Store, n.cfg.Key).Open(n.t.Context(), present())
	must(n.t, err)
	for r, err := range view.Records(n.t.Context(), span, ada) {
		must(n.t, err)
		sum.Add(r)
	}
	return sum
}

func (n *node) total(span usage.Span) usage.Total {
	r := n.inStore(span)
	return r.Total(span)
}

func TestUsageIsInTheStoreWithinAMinuteAndInItsHourAndAnIdleNodeWritesNothing(t *testing.T) {
	running(t, func(t *testing.T, n *node) {
		hours := present().Month().Steps(usage.OneHour, present()+usage.OneDay)
		pass(time.Hour - time.Second)
		equal(t, "the calls of an idle node", n.store.Calls(), 0)
		n.request()
		stream := n.Begin(ada)
		stream.Requested()
		pass(2 * time.Second)
		stream.Sent(100)
		pass(time.Minute - 2*time.Second)
		equal(t, "the first hour", n.total(hours[0]).Counts, usage.Counts{Requests: 2, BytesIn: 2, BytesOut: 3})
		equal(t, "the second hour, of a stream that is still open", n.total(hours[1]).Counts, usage.Counts{BytesOut: 100})
		stream.End()
		pass(time.Minute)
		for range n.traffic.Range {
			t.Error("an idle host still has a counter")
		}
		equal(t, "the hosts in memory", len(n.counted), 0)
	})
}

func TestAnOutageWithLostRepliesLosesAndRepeatsNothing(t *testing.T) {
	running(t, func(t *testing.T, n *node) {
		n.store.SetHook(func(_ context.Context, call storetest.Call) error {
			if call.After {
				return errors.New("no reply")
			}
			return nil
		})
		for range 10 {
			n.request()
			pass(sendEvery)
		}
		equal(t, "the batches that wait", len(n.sender.queue), 1)
		n.store.SetHook(nil)
		pass(time.Minute)
		equal(t, "requests", n.total(present().Month()).Requests, 10)
	})
}

func TestWhatAShutdownCannotStoreIsSentAfterTheNextStart(t *testing.T) {
	n := newNode(t)
	n.store.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.After {
			return errors.New("no reply")
		}
		return nil
	})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 3 {
		n.request()
		n.Run(ended)
		n.Meter = New(n.cfg)
	}
	n.store.SetHook(nil)
	_, err := n.serveFlush(t.Context(), mesh.Peer{}, flushAsk{Before: 1})
	must(t, err)
	equal(t, "requests", n.total(usage.Span{From: present() - usage.OneDay, To: present() + usage.OneDay}).Requests, 3)
	_, err = os.Stat(n.cfg.Unsent)
	equal(t, "the file is gone", errors.Is(err, fs.ErrNotExist), true)
}

// steady uses a core a tenth of the time, and 1,000 bytes.
type steady struct{ since time.Time }

func (s steady) Usage() (time.Duration, int64) { return time.Since(s.since) / 10, 1000 }

// lapse is a lease that is valid at all other times.
type lapse usage.Span

func (l lapse) LapsedFor() time.Duration {
	if !usage.Span(l).Contains(present()) {
		return 0
	}
	return time.Since(l.From.Time())
}

func TestAHolderThatIsCutOffLeavesAwakeTimeAndMemoryToItsSuccessor(t *testing.T) {
	running(t, func(t *testing.T, n *node) {
		run := n.Start(n.claim, steady{time.Now()}, lapse{From: present() + 20_000, To: present() + usage.OneDay})
		pass(time.Hour)
		run.End()
		pass(time.Minute)
		got := n.total(present().Month())
		equal(t, "the awake time", got.AwakeMillis, 25_000)
		equal(t, "the memory", got.MemoryByteSeconds, 25_000)
	})
}

func TestOverlappingRunsAreAwakeOnceAndHibernationIsFree(t *testing.T) {
	running(t, func(t *testing.T, n *node) {
		old := n.Start(n.claim, steady{time.Now()}, lapse{})
		pass(20 * time.Second)
		fresh := n.Start(n.claim, steady{time.Now()}, lapse{})
		pass(20 * time.Second)
		old.End()
		fresh.Hibernate()
		pass(100 * time.Second)
		fresh.Resume()
		pass(7 * time.Second)
		fresh.End()
		pass(time.Minute)
		equal(t, "the usage", n.total(present().Month()).Counts, usage.Counts{AwakeMillis: 47_000, CPUMicros: 16_700_000, MemoryByteSeconds: 67_000})
		equal(t, "the hosts that run", len(n.running), 0)
	})
}

func TestNoRequestIsLostToACollectionAndAWarmOneAllocatesNothing(t *testing.T) {
	const callers, each = 4, 20_000
	n := newNode(t)
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for i := range each {
				n.request()
				if i%10 == 0 {
					n.collect()
				}
			}
		})
	}
	calling.Wait()
	must(t, n.flush(t.Context(), ""))
	span := usage.Span{From: present() - usage.OneDay, To: present() + usage.OneDay}
	equal(t, "the usage", n.total(span).Counts, usage.Counts{Requests: callers * each, BytesIn: 2 * callers * each, BytesOut: 3 * callers * each})
	equal(t, "allocations", testing.AllocsPerRun(100, n.request), 0)
}

func TestAComparisonMakesUpForLostReadings(t *testing.T) {
	running(t, func(t *testing.T, n *node) {
		compared := func() usage.Record {
			complete, err := n.compare(t.Context())
			must(t, err)
			equal(t, "the comparison is complete", complete, true)
			pass(time.Hour)
			return n.inStore(present().Month())
		}
		must(t, n.store.Put(t.Context(), "hosts/1/0000000000000001/packs/x", make([]byte, 77)))
		n.claim.Source, n.claim.Labels = claim.Position{Epoch: 1, Round: 1}, claim.Labels{{Key: "plan", Value: "pro"}}
		n.setHosts(n.claim)
		r := compared()
		equal(t, "the stored bytes of a host that nothing has counted", r.Stored.Before(present()), 77)
		equal(t, "its plan", r.LabelsBefore(present()).Map()["plan"], "pro")

		n.store.SetHook(func(_ context.Context, call storetest.Call) error {
			if call.Op == storetest.Put || strings.HasPrefix(call.Key, "hosts/") {
				t.Errorf("a comparison that finds all in order made the call %+v", call)
			}
			return nil
		})
		compared()
		n.store.SetHook(nil)

		n.setHosts()
		r = compared()
		equal(t, "the host has ended", r.EndedBefore(present()), true)
	})
}

func TestAnAdoptedHostKeepsItsAccountOnceItIsDeleted(t *testing.T) {
	n := newNode(t)
	account := state.Account{Name: "acme", CreatedAt: time.Now()}
	n.claim.App, n.claim.CreatedAt = "acme/app", account.CreatedAt.Add(-time.Hour)
	adopted, err := state.Restore(func(yield func(state.Record, error) bool) {
		yield(account, nil)
		yield(state.Host{Claim: n.claim}, nil)
	})
	must(t, err)
	n.state.Store(adopted)
	n.NoteDeleted(n.claim)
	n.setHosts()
	n.NoteErased(usage.HostOf(n.claim))
	must(t, n.flush(t.Context(), ""))
	equal(t, "its account", n.inStore(present().Month()).AccountCreated, usage.At(account.CreatedAt))
}
