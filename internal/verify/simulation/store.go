package simulation

import (
	"cmp"
	"errors"
	"time"

	"torpor/internal/core/claim"
)

var (
	errStore   = errors.New("the store does not answer")
	errDamaged = errors.New("the store's copy is damaged")
	errFenced  = errors.New("the store has the fence marker")
)

// change is one write of an app. With the chain of writes before it, it stands for a data folder. nil is an empty folder.
type change struct {
	before *change
	count  int
}

func (c *change) size() int {
	if c == nil {
		return 0
	}
	return c.count
}

func (c *change) and() *change { return &change{before: c, count: c.size() + 1} }

func (c *change) includes(other *change) bool {
	for c.size() > other.size() {
		c = c.before
	}
	return c == other
}

// round is an object in the store. It applies only to the data that it was made from.
type round struct{ from, to *change }

type epochKey struct {
	host   *host
	number uint64
}

type epoch struct {
	rounds map[uint64]round
	live   bool
	// corruptUntil is when the operator puts a corrupt base back. Until then no point of the epoch loads.
	corruptUntil time.Duration
}

// bucket is a region's store.
type bucket struct {
	epochs map[epochKey]*epoch
	// present and fenced are keyed by enrollment.
	present, fenced map[uint64]bool
	down            time.Duration
}

func newBucket() *bucket {
	return &bucket{epochs: map[epochKey]*epoch{}, present: map[uint64]bool{}, fenced: map[uint64]bool{}}
}

func (b *bucket) epoch(h *host, number uint64) *epoch {
	key := epochKey{h, number}
	if b.epochs[key] == nil {
		b.epochs[key] = &epoch{rounds: map[uint64]round{}}
	}
	h.changed = true
	return b.epochs[key]
}

// newest mirrors History.Newest: it never falls back to older data.
func (b *bucket) newest(h *host, floor claim.Position) (at claim.Position, data *change, err error) {
	e := b.epochs[epochKey{h, floor.Epoch}]
	if e == nil {
		return at, nil, errDamaged
	}
	at = claim.Position{Epoch: floor.Epoch, Round: max(uint64(len(e.rounds)), floor.Round)}
	for number := range at.Round {
		next, ok := e.rounds[number+1]
		if !ok || next.from != data {
			return at, nil, errDamaged
		}
		data = next.to
	}
	return at, data, nil
}

// read is newest as a node sees it, to whom a corrupt epoch is damaged.
func (b *bucket) read(h *host, floor claim.Position, now time.Duration) (claim.Position, *change, error) {
	if e := b.epochs[epochKey{h, floor.Epoch}]; e != nil && now < e.corruptUntil {
		return claim.Position{}, nil, errDamaged
	}
	return b.newest(h, floor)
}

func (b *bucket) hasRoundAfter(h *host, at claim.Position) bool {
	e := b.epochs[epochKey{h, at.Epoch}]
	return e != nil && uint64(len(e.rounds)) > at.Round
}

// lastLive returns the highest epoch that has been live.
func (b *bucket) lastLive(h *host) (live uint64) {
	for key, e := range b.epochs {
		if key.host == h && e.live {
			live = max(live, key.number)
		}
	}
	return live
}

func (b *bucket) erase(h *host, first, last uint64) {
	for number := first; number <= last; number++ {
		delete(b.epochs, epochKey{h, number})
	}
	h.changed = true
}

// store makes one call to the region's store. One that fails may still take effect, at any later time.
func (t *task) store(do func(*bucket)) error {
	if !t.wanted() {
		return errGaveUp
	}
	b, outcome, answered := t.buckets[t.region], errStore, false
	answer := func(err error) { t.soon(t.latency(), func() { outcome, answered = err, true }) }
	delay := t.latency()
	if t.storeSlow > t.now {
		delay += t.upTo(3 * time.Second)
	}
	t.after(delay, func() {
		switch away := max(b.down, t.storeCut) - t.now; {
		case away > 0 || t.chance(t.lost):
			answer(errStore)
			if t.chance(0.3) {
				t.after(max(away, 0)+t.belated(10*time.Second), func() { do(b) })
			}
		default:
			do(b)
			answer(nil)
		}
	})
	if t.await(2*time.Second, func() bool { return answered }) != nil && !t.wanted() {
		return errGaveUp
	}
	if outcome != nil {
		t.storeFailing = cmp.Or(t.storeFailing, t.now)
		return outcome
	}
	t.storeFailing = 0
	return nil
}

// unfenced mirrors store.Unfenced.
func (t *task) unfenced(enrollment uint64) error {
	var present, fenced bool
	switch err := t.store(func(b *bucket) { present, fenced = b.present[enrollment], b.fenced[enrollment] }); {
	case err != nil:
		return err
	case fenced:
		return errFenced
	case !present:
		return errStore
	}
	return nil
}

func (t *task) mark(holder claim.Holder) error {
	return t.store(func(b *bucket) { b.fenced[holder.Enrollment] = true })
}
