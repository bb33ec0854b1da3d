package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
)

var (
	january = usage.At(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	always  = usage.Span{From: january, To: january + 1000*usage.OneDay}

	errCrash = errors.New("crash")
)

var seeds = flag.Uint64("seeds", 100, "how many seeds to simulate")

// flaw breaks a rule that the ledger relies on, to show that the checks can fail.
type flaw string

const (
	noFlaw flaw = ""
	// hiddenMarkers keeps a fold from seeing that another has begun.
	hiddenMarkers flaw = "hidden markers"
	// renumbered has a writer send a failed batch again as a new one.
	renumbered flaw = "renumbered batches"
)

// world runs writers, folds and reports against one store, one call at a time, in a seeded order.
// A call may fail before or after its effect, and the effect of a failed one may come at any later time.
type world struct {
	random  *rand.Rand
	flaw    flaw
	key     crypt.Key
	now     usage.Instant
	objects map[string][]byte
	late    []func()
	// Each batch has one bit of BytesIn. sent has those that may be in the store, and stored those that are.
	batches      int
	sent, stored int64
	truth        usage.Set

	mu       sync.Mutex
	waiting  []call
	problems []string
}

// call is a call to the store that waits for its turn.
type call struct {
	by, key string
	effect  func()
	result  chan error
}

// actor is the store as one process sees it.
type actor struct {
	store.Store
	*world
	name string
}

func (a actor) do(key string, effect func()) error {
	c := call{by: a.name, key: key, effect: effect, result: make(chan error)}
	a.mu.Lock()
	a.waiting = append(a.waiting, c)
	a.mu.Unlock()
	return <-c.result
}

func (a actor) Put(_ context.Context, key string, data []byte) error {
	return a.do(key, func() { a.objects[key] = data })
}

func (a actor) Get(_ context.Context, key string, _, _ int64) (io.ReadCloser, error) {
	var data []byte
	err := a.do(key, func() { data = a.objects[key] })
	if err == nil && data == nil {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (a actor) Delete(_ context.Context, keys ...string) error {
	for _, key := range keys {
		if err := a.do(key, func() { delete(a.objects, key) }); err != nil {
			return err
		}
	}
	return nil
}

// List takes two steps, as a directory store does: it reads the names, and then leaves out those that have gone.
func (a actor) List(_ context.Context, prefix, _ string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		var names, keys []string
		err := a.do(prefix, func() { names = slices.Sorted(maps.Keys(a.objects)) })
		if err == nil {
			err = a.do(prefix, func() { keys = slices.DeleteFunc(names, func(key string) bool { return !a.sees(prefix, key) }) })
		}
		if err != nil {
			yield(store.Object{}, err)
			return
		}
		for _, key := range keys {
			if !yield(store.Object{Key: key}, nil) {
				return
			}
		}
	}
}

func (a actor) sees(prefix, key string) bool {
	_, exists := a.objects[key]
	hidden := a.flaw == hiddenMarkers && strings.HasSuffix(key, begunSuffix) && a.objects[strings.TrimSuffix(key, begunSuffix)] == nil
	return exists && strings.HasPrefix(key, prefix) && (!hidden || string(a.objects["by "+key]) == a.name)
}

// run lets the actors take turns until all have ended. One call in faultEvery fails; with zero none does.
func (w *world) run(faultEvery int, actors map[string]func(*Ledger)) {
	for _, name := range slices.Sorted(maps.Keys(actors)) {
		go actors[name](New(actor{world: w, name: name}, w.key))
		synctest.Wait()
	}
	for last := ""; len(w.waiting) > 0; synctest.Wait() {
		slices.SortFunc(w.waiting, func(a, b call) int { return cmp.Or(cmp.Compare(a.by, b.by), cmp.Compare(a.key, b.key)) })
		// An actor mostly keeps its turn, so that the others stall for long.
		i := slices.IndexFunc(w.waiting, func(c call) bool { return c.by == last })
		if i < 0 || w.random.IntN(8) == 0 {
			i = w.random.IntN(len(w.waiting))
		}
		c := w.waiting[i]
		w.waiting, last = slices.Delete(w.waiting, i, i+1), c.by
		if len(w.late) > 0 && w.random.IntN(100) == 0 {
			w.landLate()
		}
		c.result <- w.perform(c, faultEvery)
	}
}

func (w *world) perform(c call, faultEvery int) error {
	if strings.HasSuffix(c.key, begunSuffix) && w.objects["by "+c.key] == nil {
		w.objects["by "+c.key] = []byte(c.by)
	}
	if strings.HasPrefix(c.by, "writer") {
		faultEvery = min(faultEvery, 3)
	}
	if faultEvery == 0 || w.random.IntN(faultEvery) > 0 {
		c.effect()
		return nil
	}
	switch w.random.IntN(3) {
	case 0:
		c.effect()
	case 1:
		w.late = append(w.late, c.effect)
	}
	return errCrash
}

func (w *world) landLate() {
	i := w.random.IntN(len(w.late))
	w.late[i]()
	w.late = slices.Delete(w.late, i, i+1)
}

func (w *world) fail(format string, args ...any) {
	w.problems = append(w.problems, fmt.Sprintf(format, args...))
}

// write sends two batches, each of which may be weeks late.
func (w *world) write(writer *Writer) func(*Ledger) {
	return func(l *Ledger) {
		for range 2 {
			bit, at := int64(1)<<w.batches, max(january, w.now-usage.Instant(w.random.IntN(40))*usage.OneDay)+usage.Instant(w.batches)
			name := fmt.Sprint("host", w.random.IntN(3))
			r := usage.Record{
				Host:  usage.Host{Name: name, Incarnation: name},
				Hours: []usage.Hour{{Start: at.Hour(), Counts: usage.Counts{Requests: 1, BytesIn: bit}}}, Stored: usage.Read(at, bit),
			}
			w.batches++
			w.sent |= bit
			w.truth.Add(r)
			batches, _ := writer.Cut(usage.Each([]*usage.Record{&r}), w.now)
			for l.Put(context.Background(), batches[0]) != nil {
				if w.flaw == renumbered {
					batches, _ = writer.Cut(usage.Each([]*usage.Record{&r}), w.now)
				}
			}
			w.stored |= bit
		}
	}
}

func (w *world) fold(l *Ledger) {
	for range 2 {
		_ = l.Fold(context.Background(), w.now, w.now) // a fold that fails must only do no harm
	}
}

func readAll(l *Ledger, now usage.Instant, span usage.Span, name string) (all usage.Set, gaps []string, err error) {
	view, err := l.Open(context.Background(), now)
	if err != nil {
		return nil, nil, err
	}
	all = usage.Set{}
	for r, err := range view.Records(context.Background(), span, name) {
		if err != nil {
			return nil, nil, err
		}
		all.Add(r)
	}
	return all, view.Gaps(span), nil
}

// report checks that every batch that was stored before it is there once, unless the report says that it lacks something.
func (w *world) report(l *Ledger) {
	for range 3 {
		before := w.stored
		all, gaps, err := readAll(l, w.now, always, "")
		if err != nil || len(gaps) > 0 {
			continue
		}
		var sum usage.Counts
		for _, r := range all {
			sum.Add(r.Total(always).Counts)
		}
		if int(sum.Requests) != bits.OnesCount64(uint64(sum.BytesIn)) || before&^sum.BytesIn != 0 || sum.BytesIn&^w.sent != 0 {
			w.fail("a report has %d batches, %b; stored were %b", sum.Requests, sum.BytesIn, before)
		}
	}
}

// audit compares each month with the truth, while nothing else runs.
func (w *world) audit(l *Ledger) {
	for month := january.Month(); month.From <= w.now+40*usage.OneDay; month = month.To.Month() {
		all, gaps, err := readAll(l, w.now, month, "")
		if err != nil || len(gaps) > 0 {
			w.fail("the report failed: %v %v", err, gaps)
		}
		for name, truth := range w.truth {
			if got, want := cmp.Or(all[name], new(usage.Record)).Total(month), truth.Total(month); got != want {
				w.fail("%s in the month of %s: got %+v, want %+v", name, month.From.Time(), got, want)
			}
		}
	}
}

func simulate(t *testing.T, seed uint64, flaw flaw) (problems []string) {
	// The codecs make their channels at first use, which must be outside a bubble.
	_, _ = decompressor().DecodeAll(compressor().EncodeAll([]byte("x"), nil), nil)
	synctest.Test(t, func(*testing.T) {
		w := &world{random: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, key: crypt.NewKey(), now: january, objects: map[string][]byte{}, truth: usage.Set{}}
		one, two := NewWriter(january), NewWriter(january+1)
		for range 5 {
			w.run(60, map[string]func(*Ledger){"writer 1": w.write(one), "writer 2": w.write(two), "fold 1": w.fold, "fold 2": w.fold, "report": w.report})
			w.now += usage.Instant(1+w.random.IntN(20)) * usage.OneDay
		}
		for len(w.late) > 0 {
			w.landLate()
		}
		w.run(0, map[string]func(*Ledger){"before the last fold": w.audit})
		w.run(0, map[string]func(*Ledger){"last fold": w.fold})
		w.run(0, map[string]func(*Ledger){"after it": w.audit})
		for key := range w.objects {
			if strings.HasPrefix(key, batchesPrefix) {
				w.fail("%s is left", key)
			}
		}
		problems = w.problems
	})
	return problems
}

func TestNoOrderOfCrashesLateCallsAndRivalFoldsLosesOrRepeatsABatch(t *testing.T) {
	for seed := range *seeds {
		if problems := simulate(t, seed, noFlaw); len(problems) > 0 {
			t.Fatalf("seed %d:\n%s", seed, strings.Join(problems, "\n"))
		}
	}
}

func TestTheSimulationFindsABrokenRule(t *testing.T) {
	for _, flaw := range []flaw{hiddenMarkers, renumbered} {
		seed := uint64(0)
		for len(simulate(t, seed, flaw)) == 0 {
			seed++
			if seed == 1000 {
				t.Fatalf("%s did no harm in %d seeds", flaw, seed)
			}
		}
		t.Logf("%s: found by seed %d", flaw, seed)
	}
}
