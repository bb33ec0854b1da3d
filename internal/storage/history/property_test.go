package history

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/blocks"
)

// unsteady fails a chosen write and all after it. The chosen one is lost, or
// lands at once, or in part, or is delayed to land later.
type unsteady struct {
	*memory
	t *testing.T
	h *History

	guard   sync.Mutex
	rng     *rand.Rand
	fuse    int
	late    []func()
	deleted map[string]bool
}

func (u *unsteady) write(apply, applyPart func()) error {
	u.guard.Lock()
	defer u.guard.Unlock()
	u.fuse--
	if u.fuse > 0 {
		apply()
		return nil
	}
	if u.fuse == 0 {
		switch u.rng.IntN(5) {
		case 0:
			apply()
		case 1:
			applyPart()
		case 2, 3:
			u.late = append(u.late, apply)
		}
	}
	return errInjected
}

func (u *unsteady) Put(ctx context.Context, key string, data []byte) error {
	u.guard.Lock()
	if u.deleted[key] {
		u.t.Errorf("%s is written after its delete was sent", key)
	}
	e := &envelope{object: &object{key: key, size: int64(len(data))}, start: data}
	if bytes.HasPrefix(data, []byte(magic)) && u.h.readHead(ctx, e) == nil {
		for _, o := range e.objects {
			if u.deleted[o.key] {
				u.t.Errorf("%s refers to %s, whose delete was sent", key, o.key)
			}
		}
	}
	u.guard.Unlock()
	return u.write(func() { _ = u.memory.Put(context.Background(), key, data) }, func() {})
}

func (u *unsteady) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		u.deleted[key] = true
	}
	return u.write(func() { _ = u.memory.Delete(ctx, keys...) }, func() {
		_ = u.memory.Delete(ctx, slices.DeleteFunc(slices.Clone(keys), func(string) bool { return u.rng.IntN(2) == 0 })...)
	})
}

type world struct {
	*writer
	store     *unsteady
	retention time.Duration
	states    map[claim.Position]contents
	times     map[claim.Position]time.Time
	// replaced is when each earlier live epoch's successor began.
	replaced map[uint64]time.Time
}

var seeds = flag.Uint64("seeds", 8, "how many histories the property test plays")

const steady = 1 << 30

func (w *world) randomChanges() {
	order := w.rng.Perm(6)
	a, b := fmt.Sprint("dir/f", order[0]), fmt.Sprint("dir/f", order[1])
	old, other := w.saved[a], w.saved[b]
	data := bytes.Clone(old)
	at := w.rng.IntN(len(old) + 1)
	switch w.rng.IntN(13) {
	case 0, 1:
		w.file(a, noise(w.rng, w.rng.IntN(30_000)))
	case 2:
		w.file(a, slices.Concat(w.pages(maxInline/blocks.Size), noise(w.rng, 100)))
	case 3:
		w.file(a, append(data, noise(w.rng, 100)...))
	case 4:
		copy(data[at:], noise(w.rng, 50))
		w.file(a, data)
	case 5:
		clear(data[at:min(len(data), at+3*blocks.Size)])
		w.file(a, append(data, make([]byte, w.rng.IntN(9000))...))
	case 6:
		w.file(a, data[:at])
	case 7:
		w.remove(a)
		w.fileFrom(b, a, data)
	case 8:
		w.fileFrom(a, b, other)
		w.fileFrom(b, a, data)
	case 9:
		w.fileFrom(b, a, append(data[:at], 1))
	case 10, 11:
		w.fileFrom(b, a, data)
	default:
		w.remove(a)
	}
}

func (w *world) randomRound() {
	w.randomChanges()
	w.randomChanges()
	round := w.round()
	w.states[w.Position], w.times[w.Position] = maps.Clone(w.folder), w.now
	if w.rng.IntN(8) == 0 {
		w.store.fuse = 1
		if err := w.h.Upload(w.t.Context(), round, nil); !errors.Is(err, errInjected) {
			w.t.Fatalf("a failed write gives %v", err)
		}
		w.store.fuse = steady
		if w.Round > 1 {
			w.tidy(w.retention)
		}
	}
	ok(w.t, w.h.Upload(w.t.Context(), round, nil))
}

// newEpoch deposes the holder, which may have a delete and a round on their way.
func (w *world) newEpoch() {
	w.crashingTidy()
	source, newest := w.Position, w.states[w.Position]
	content := newest
	if w.rng.IntN(2) == 0 {
		content = w.states[claim.Position{Epoch: w.Epoch, Round: 1 + w.rng.Uint64N(w.Round)}]
	}
	landRound := w.lateRound()
	for epoch := source.Epoch + 1; ; epoch++ {
		w.Position, w.saved = source, newest
		w.branch(epoch, content)
		w.randomRound()
		// Otherwise the epoch is abandoned.
		if w.rng.IntN(3) > 0 {
			break
		}
	}
	w.markLive("test")
	w.replaced[source.Epoch] = w.now
	w.store.late = append(w.store.late, landRound)
}

// lateRound uploads a round's packs, and returns the write that makes the round appear.
func (w *world) lateRound() (land func()) {
	w.randomChanges()
	round, state, aside := w.round(), w.saved, newMemory()
	ok(w.t, NewRepository(aside, testKey, "").History("h1").Upload(w.t.Context(), round, nil))
	for _, key := range aside.keys(packsFolder) {
		w.store.objects[key] = aside.objects[key]
	}
	return func() {
		key := aside.keys(roundsFolder)[0]
		w.store.objects[key] = aside.objects[key]
		w.states[round.Position], w.times[round.Position] = state, round.Time
	}
}

func (w *world) crashingTidy() {
	w.store.fuse = 1 + w.rng.IntN(7)
	if _, err := w.h.Tidy(w.t.Context(), w.policy(w.retention)); err != nil && !errors.Is(err, errInjected) {
		w.t.Fatal(err)
	}
	w.store.fuse = steady
}

func (w *world) landOne() {
	if len(w.store.late) > 0 {
		i := w.rng.IntN(len(w.store.late))
		before := w.store.snapshot()
		w.store.late[i]()
		w.store.late = slices.Delete(w.store.late, i, i+1)
		// A round that lands again after it has expired is listed, without its content, until the next Tidy.
		for _, key := range w.store.keys(roundsFolder) {
			if before[key] == nil && w.store.deleted[key] {
				w.tidy(w.retention)
			}
		}
	}
}

// promised reports whether the retention rules oblige the store to have a point.
func (w *world) promised(at claim.Position) bool {
	if replaced, live := w.replaced[at.Epoch]; at.Epoch != w.Epoch && (!live || w.now.Sub(replaced) >= w.retention) {
		return false
	}
	next, more := w.times[claim.Position{Epoch: at.Epoch, Round: at.Round + 1}]
	age := w.now.Sub(w.times[at])
	endsHour := !next.Truncate(time.Hour).Equal(w.times[at].Truncate(time.Hour))
	return !more || age < min(w.retention, day) || endsHour && age < w.retention
}

func (w *world) check() {
	list, err := w.h.Points(w.t.Context(), w.Epoch)
	ok(w.t, err)
	listed := map[claim.Position]bool{}
	for _, l := range list {
		listed[l.Position] = true
		point, err := w.h.Load(w.t.Context(), l.Position)
		ok(w.t, err)
		if point.Meta.Build != l.String() || !point.Time.Equal(w.times[l.Position]) || !l.Time.Equal(point.Time) {
			w.t.Fatalf("point %s has build %s and time %s", l.Position, point.Meta.Build, point.Time)
		}
		wantInMemory(w.t, point, w.states[l.Position])
		links := linksOf(w.states[l.Position])
		for entry := range point.Entries() {
			if strings.TrimPrefix(entry.Link, inData) != links[strings.TrimPrefix(entry.Path, inData)] {
				w.t.Fatalf("%s of point %s is a link to %q", entry.Path, l.Position, entry.Link)
			}
			if entry.Owner != ownerFor(entry.Size) || entry.Xattrs != xattrsFor(entry.Size) {
				w.t.Fatalf("%s of point %s has the owner %v and the attributes %q", entry.Path, l.Position, entry.Owner, entry.Xattrs)
			}
		}
	}
	for at := range w.states {
		if w.promised(at) && !listed[at] {
			w.t.Fatalf("point %s of %s is gone at %s", at, w.times[at], w.now)
		}
	}
	wantInMemory(w.t, w.newest(), w.folder)
}

func TestEveryListedPointMatchesTheModelThroughCrashesAndLateWrites(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &unsteady{memory: newMemory(), t: t, rng: rand.New(rand.NewPCG(seed, 1)), fuse: steady, deleted: map[string]bool{}}
			w := &world{
				writer: newWriter(t, s), store: s, retention: []time.Duration{0, 20 * time.Minute, 5 * time.Hour, 3 * day}[seed%4],
				states: map[claim.Position]contents{}, times: map[claim.Position]time.Time{}, replaced: map[uint64]time.Time{},
			}
			w.rng, s.h = rand.New(rand.NewPCG(seed, 2)), w.h
			w.linking = true
			w.randomRound()
			w.markLive("test")
			for step := range 150 {
				switch choice := w.rng.IntN(100); {
				case choice < 45:
					w.randomRound()
				case choice < 65:
					w.crashingTidy()
				case choice < 72:
					w.tidy(w.retention)
				case choice < 80:
					w.landOne()
				case choice < 90:
					w.now = w.now.Add(time.Duration(w.rng.IntN(1800)) * time.Second)
				case choice < 94:
					w.now = w.now.Add(time.Duration(w.rng.IntN(30)) * time.Hour)
				default:
					w.newEpoch()
				}
				w.newest()
				if step%10 == 0 {
					w.check()
				}
			}
			for len(s.late) > 0 {
				w.landOne()
			}
			w.check()

			// In the end nothing is left but the newest round, its base, and the packs of that.
			if seed%3 == 0 {
				w.newEpoch()
			} else {
				w.randomRound()
			}
			s.late, w.now = nil, w.now.Add(week)
			if tidied := w.tidy(w.retention); tidied != (Tidied{Base: w.Round}) {
				t.Fatalf("the last tidy gives %+v", tidied)
			}
			w.wantPoints(w.String())
			point := w.newest()
			wantRestored(t, point, w.folder)
			left := s.snapshot()
			for _, o := range point.objects() {
				delete(left, o.key)
			}
			if sparse := worthLeaving(point); len(sparse) > 0 {
				t.Errorf("%v contain mostly what was deleted", sparse)
			}
			for key := range left {
				if !strings.HasPrefix(nameOf(key), fmt.Sprintf("%016x", w.Round)) && nameOf(key) != liveName ||
					!strings.HasPrefix(key, w.h.epochPrefix(w.Epoch)) {
					t.Errorf("%s is never deleted", key)
				}
			}
		})
	}
}
