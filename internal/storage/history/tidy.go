package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
)

const (
	// What a pin has delayed is tried again after the retention period, within these bounds.
	minPinnedRetry, maxPinnedRetry = time.Second, time.Minute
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
	// Guard is called before each seal, and before each delete once its replacement
	// is in place. An error stops Tidy. Nil allows everything.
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
	inventory
	// garbage has an entry for every epoch, newest first.
	garbage []garbage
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
	err = t.plan(ctx)
	if err == nil {
		err = t.noteNewEpochs(ctx, d)
	}
	if err == nil {
		err = t.spareWhatIsUsed(ctx)
	}
	if err == nil {
		err = t.checkNewest(ctx)
	}
	if err == nil {
		err = t.sweep(ctx, d)
	}
	if errors.Is(err, errPinned) {
		retry := min(max(t.Retention, minPinnedRetry), maxPinnedRetry)
		t.Next, err = earlier(t.Next, t.Now.Add(retry)), nil
	}
	if err != nil {
		return Tidied{}, err
	}
	return t.Tidied, t.damage
}

func (t *tidying) plan(ctx context.Context) error {
	// The source is surveyed first, so that the inventory has every pack of the rounds that it shows.
	source, err := t.survey(ctx, t.Source)
	if err != nil {
		return err
	}
	t.inventory, err = t.takeInventory(ctx)
	if err != nil {
		return err
	}
	if listed := t.surveys[t.Source]; listed != nil {
		source.packs, source.live = listed.packs, listed.live
	}
	t.surveys[t.Source] = source

	var successor *Live
	if slices.Min(slices.Collect(maps.Keys(t.surveys))) < t.Source {
		successor, err = t.readLive(ctx, t.Source)
		if err != nil {
			return err
		}
	}
	for _, s := range t.newestFirst() {
		g := keepAll(s)
		switch {
		case s.epoch > t.Source:
			// It may yet become the source, with all that it refers to.
		case s.epoch == t.Source:
			g, err = t.thin(ctx, s)
			t.Base = roundOfLast(s.bases)
		case successor == nil:
			// Until the source is live, the host may yet go back to an earlier epoch.
		default:
			g, successor, err = t.planEarlier(ctx, s, successor)
		}
		if err != nil {
			return err
		}
		t.garbage = append(t.garbage, g)
	}
	return nil
}

// thin writes the bases that an epoch needs, and finds its garbage.
func (t *tidying) thin(ctx context.Context, s *survey) (garbage, error) {
	chain, err := s.chain(s.newest())
	if err != nil {
		return garbage{}, err
	}
	newest := &envelope{object: chain[len(chain)-1]}
	if err := t.readHead(ctx, newest); err != nil {
		return garbage{}, err
	}
	r := retention{survey: s, Policy: t.Policy, firstFormat: newest.format == 1}
	if !r.firstFormat {
		err = t.writeBases(ctx, r, newest)
	}
	if err := cmp.Or(err, r.unbroken()); err != nil {
		return garbage{}, err
	}
	g := expired(r)
	if s.epoch == t.Source && len(g.rounds)+len(g.bases) > 0 {
		others := r.anchor() < s.newest() || slices.ContainsFunc(upTo(s.bases, s.newest()-1), r.baseFilter())
		t.lastResort = !others
	}
	t.Next = earlier(t.Next, r.next())
	return g, nil
}

// writeBases writes the bases that an epoch lacks, and replaces the source's newest if it refers to an overdue pack.
func (t *tidying) writeBases(ctx context.Context, r retention, newest *envelope) (damage error) {
	var overdue map[string]bool
	if r.epoch == t.Source {
		overdue, damage = t.overduePacks(ctx, r)
		if ignoreDamage(damage) != nil {
			return damage
		}
	}
	wanted := r.wantedBases()
	if newest.isBase() && slices.ContainsFunc(newest.objects, func(o *object) bool { return overdue[o.key] }) {
		wanted = append(wanted, newest.round)
	}
	for _, round := range wanted {
		// Damage among old rounds must not keep the newest from being compacted.
		err := t.writeBase(ctx, r.survey, round, overdue)
		if ignoreDamage(err) != nil {
			return err
		}
		damage = cmp.Or(err, damage)
	}
	return damage
}

// noteNewEpochs looks again for epochs above the source, now that the bases are sealed.
//
// A new epoch on this node may have chosen its pieces before those seals. Its pin lasts
// until its first round is stored, so either the pin or the round shows here. That is so
// even if the epoch's commit is still on its way, and the guard knows nothing of it.
func (t *tidying) noteNewEpochs(ctx context.Context, d *deleter) error {
	if !t.hasGarbage() {
		return nil
	}
	if !d.locks.pins.TryLock() {
		return errPinned
	}
	d.locks.pins.Unlock()
	epochs, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	for _, epoch := range slices.Backward(epochs) {
		if known := t.surveys[epoch]; epoch <= t.Source || known != nil && known.newest() > 0 {
			continue
		}
		s, err := t.survey(ctx, epoch)
		if err != nil {
			return err
		}
		t.surveys[epoch], t.garbage = s, slices.Insert(t.garbage, 0, keepAll(s))
	}
	return nil
}

// planEarlier finds the garbage of an epoch below the source. It is given, and
// returns, the live record that ends the next lower epoch.
func (t *tidying) planEarlier(ctx context.Context, s *survey, successor *Live) (garbage, *Live, error) {
	if !s.live {
		return dropAll(s), successor, nil
	}
	end := successor.Time.Add(t.Retention)
	live, err := t.readLive(ctx, s.epoch)
	if ignoreDamage(err) != nil {
		return garbage{}, nil, err
	}
	successor = cmp.Or(live, successor)
	if !end.After(t.Now) && !t.keepsEpoch(s.epoch) {
		t.lastResort = true
		return dropAll(s), successor, nil
	}
	if end.After(t.Now) {
		t.Next = earlier(t.Next, end)
	}
	g := keepAll(s)
	// A record that lands after its epoch was removed as abandoned stands alone.
	if err == nil && s.newest() > 0 {
		g, err = t.thin(ctx, s)
	}
	if errors.Is(err, ErrDamaged) {
		g, t.damage, err = keepAll(s), err, nil
	}
	return g, successor, err
}

// checkNewest reads the newest point's manifest before anything is deleted, and
// its content too if that is cheap or if the last alternatives are about to go.
func (t *tidying) checkNewest(ctx context.Context) error {
	if !t.hasGarbage() {
		return nil
	}
	source := t.surveys[t.Source]
	chain, err := source.chain(source.newest())
	if err != nil {
		return err
	}
	point, err := t.load(ctx, chain)
	if err != nil {
		return err
	}
	var size int64
	for _, it := range point.items {
		size += it.Size
	}
	if size > cheapCheck && !t.lastResort {
		return nil
	}
	return point.Check(ctx)
}
