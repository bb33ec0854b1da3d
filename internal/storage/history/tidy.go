package history

import (
	"context"
	"errors"
	"slices"
	"time"

	"torpor/internal/core/claim"
)

const (
	// pinnedRetry is when to come back for what a pin has delayed.
	pinnedRetry = time.Minute
	// cheapCheck is the size up to which a point is read in full before any delete.
	cheapCheck = 8 << 20
)

// Policy is what Tidy needs to know.
type Policy struct {
	// Source is the epoch that Raft names.
	Source    uint64
	Retention time.Duration
	Now       time.Time
	// Keep lists points that stay whatever their age.
	Keep []claim.Position
	// Guard is called before each delete, after its replacement is in place. An
	// error stops Tidy. Nil allows everything.
	Guard func(context.Context) error
}

func (p Policy) keepsEpoch(epoch uint64) bool {
	return slices.ContainsFunc(p.Keep, func(kept claim.Position) bool { return kept.Epoch == epoch })
}

// Tidied is the outcome of Tidy.
type Tidied struct {
	// Base is the round of the source epoch's newest base.
	Base uint64
	// Next is when something will next expire; zero if nothing will.
	Next time.Time
}

// tidying is one run of Tidy. It finds all that can go before it deletes any.
type tidying struct {
	*History
	Policy
	Tidied
	garbage []garbage
	// ended lists the epochs that go whole.
	ended []uint64
	// lastResort says that points go which nothing but the newest replaces.
	lastResort bool
	// damage is that of earlier epochs.
	damage error
}

// Tidy compacts the history and deletes what has expired. It may run beside the
// writer, and be interrupted anywhere. If the source epoch is damaged it deletes
// nothing and has no result. A damaged earlier epoch is left as it is until it
// ends; the others are tidied, and ErrDamaged comes with a valid result.
func (h *History) Tidy(ctx context.Context, policy Policy) (Tidied, error) {
	d, err := h.takeTurn(ctx, policy.Guard)
	if err != nil {
		return Tidied{}, err
	}
	defer d.done()

	t := &tidying{History: h, Policy: policy}
	source, err := h.survey(ctx, policy.Source)
	if err != nil {
		return Tidied{}, err
	}
	err = t.planEpoch(ctx, source)
	t.Base = roundOfLast(source.bases)
	if err == nil {
		err = t.planEarlier(ctx)
	}
	if err == nil {
		err = t.checkNewest(ctx, source)
	}
	if err == nil {
		err = t.sweep(ctx, d)
	}
	if errors.Is(err, errPinned) {
		t.Next, err = earlier(t.Next, t.Now.Add(pinnedRetry)), nil
	}
	if err != nil {
		return Tidied{}, err
	}
	return t.Tidied, t.damage
}

// planEpoch writes the bases that an epoch needs, and finds its garbage.
func (t *tidying) planEpoch(ctx context.Context, s *survey) error {
	if _, err := s.chain(s.newest()); err != nil {
		return err
	}
	r := retention{s, t.Policy}
	var damage error
	for _, round := range r.wantedBases() {
		// Damage among old rounds must not keep the newest from being compacted.
		if err := t.writeBase(ctx, s, round); errors.Is(err, ErrDamaged) {
			damage = err
		} else if err != nil {
			return err
		}
	}
	if damage != nil {
		return damage
	}
	if err := r.unbroken(); err != nil {
		return err
	}
	g, err := t.findGarbage(ctx, r)
	if err != nil {
		return err
	}
	if !g.empty() {
		t.garbage = append(t.garbage, g)
		stays, newest := r.baseFilter(), s.newest()
		others := r.anchor() < newest || slices.ContainsFunc(upTo(s.bases, newest-1), stays)
		t.lastResort = t.lastResort || s.epoch == t.Source && !others
	}
	t.Next = earlier(t.Next, r.next())
	return nil
}

// planEarlier leaves all earlier epochs alone until the source is live: before
// that, the host may yet go back to one of them.
func (t *tidying) planEarlier(ctx context.Context) error {
	epochs, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	epochs = slices.DeleteFunc(epochs, func(epoch uint64) bool { return epoch >= t.Source })
	if len(epochs) == 0 {
		return nil
	}
	successor, err := t.readLive(ctx, t.Source)
	if successor == nil {
		return err
	}
	for _, epoch := range epochs {
		end := successor.Time.Add(t.Retention)
		live, err := t.readLive(ctx, epoch)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		if live != nil {
			successor = live
		}
		if abandoned := live == nil && err == nil; abandoned || !end.After(t.Now) && !t.keepsEpoch(epoch) {
			t.ended, t.lastResort = append(t.ended, epoch), t.lastResort || !abandoned
			continue
		}
		if end.After(t.Now) {
			t.Next = earlier(t.Next, end)
		}
		if err == nil {
			err = t.planLive(ctx, epoch)
		}
		if errors.Is(err, ErrDamaged) {
			t.damage = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tidying) planLive(ctx context.Context, epoch uint64) error {
	s, err := t.survey(ctx, epoch)
	// A record that lands after its epoch was removed as abandoned stands alone.
	if err != nil || s.newest() == 0 {
		return err
	}
	return t.planEpoch(ctx, s)
}

// checkNewest reads the newest point's manifest before anything is deleted, and
// its content too if that is cheap or if the last alternatives are about to go.
func (t *tidying) checkNewest(ctx context.Context, source *survey) error {
	if len(t.garbage)+len(t.ended) == 0 {
		return nil
	}
	point, err := t.load(ctx, t.Source, source.bases[len(source.bases)-1:])
	if err != nil {
		return err
	}
	var size int64
	for _, it := range point.items {
		for _, run := range it.runs {
			size += sizeOf(run)
		}
	}
	if size > cheapCheck && !t.lastResort {
		return nil
	}
	return point.Check(ctx)
}

func (t *tidying) sweep(ctx context.Context, d *deleter) error {
	for _, g := range t.garbage {
		if err := d.delete(ctx, g.rounds, g.bases, g.packs); err != nil {
			return err
		}
	}
	// Oldest first: an epoch's end is counted from its successor's record.
	for _, epoch := range slices.Backward(t.ended) {
		if err := d.deleteEpoch(ctx, epoch); err != nil {
			return err
		}
	}
	return nil
}
