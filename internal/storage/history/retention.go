package history

import (
	"slices"
	"time"

	"torpor/internal/core/claim"
)

const (
	roundWindow = 24 * time.Hour
	maxRounds   = 10_000
	// roundSlack is how many rounds may outstay the window before a base is made
	// only so that they can go.
	roundSlack = 1_000
)

// retention decides, from a survey alone, what an epoch keeps. As time goes by
// and rounds arrive, nothing that it let go is ever wanted again, so a delete
// may land at any later moment.
type retention struct {
	*survey
	Policy
	// firstFormat is set for an epoch in format 1, which can get no more bases.
	firstFormat bool
}

func (r retention) window() time.Duration { return min(r.Retention, roundWindow) }

func (r retention) within(o *object, age time.Duration) bool { return o.time().Add(age).After(r.Now) }

// cut returns the first round that must stay restorable. All later ones stay
// too, whatever their times. The newest always does, with its object and its
// packs: its writer may not know that it landed, and may be sending it again.
func (r retention) cut() uint64 {
	newest := r.newest()
	for _, o := range r.rounds {
		if newest-o.round < maxRounds && r.within(o, r.window()) {
			return o.round
		}
	}
	return newest
}

// anchor returns the round of the base that the kept rounds build on, or zero.
func (r retention) anchor() uint64 {
	first := r.cut()
	if r.firstFormat {
		// No base can stand in for a retained point, so its whole chain stays.
		for _, o := range r.points() {
			if r.within(o, r.Retention) || slices.Contains(r.Keep, claim.Position{Epoch: r.epoch, Round: o.round}) {
				first = min(first, o.round)
			}
		}
	}
	return roundOfLast(upTo(r.bases, first))
}

// oldest returns the first round that is retained for its age.
func (r retention) oldest() uint64 {
	oldest := r.cut()
	for round := range r.hourly(r.points()) {
		oldest = min(oldest, round)
	}
	return oldest
}

// hourly returns the last of each hour among the objects, while it is retained.
func (r retention) hourly(objects []*object) map[uint64]*object {
	last := map[int64]*object{}
	for _, o := range objects {
		last[o.hour()] = o
	}
	kept := map[uint64]*object{}
	for _, o := range last {
		if r.within(o, r.Retention) {
			kept[o.round] = o
		}
	}
	return kept
}

// wantedBases returns, in order, the rounds that need a base and have none.
func (r retention) wantedBases() []uint64 {
	var wanted []uint64
	cut, anchor := r.cut(), r.anchor()
	for round, o := range r.hourly(r.points()) {
		if round < cut && !o.isBase() {
			wanted, anchor = append(wanted, round), max(anchor, round)
		}
	}
	for _, kept := range r.Keep {
		if o := at(r.points(), kept.Round); kept.Epoch == r.epoch && kept.Round < cut && o != nil && !o.isBase() {
			wanted, anchor = append(wanted, kept.Round), max(anchor, kept.Round)
		}
	}
	if anchor < cut {
		lingering := upTo(r.rounds, cut-1)[len(upTo(r.rounds, anchor)):]
		overdue := slices.ContainsFunc(lingering, func(o *object) bool { return !r.within(o, r.Retention) })
		if overdue || len(lingering) > roundSlack {
			wanted = append(wanted, cut)
		}
	}
	// An earlier epoch is seldom read, so it is compacted only once its rounds go.
	if newest := r.newest(); at(r.bases, newest) == nil && (r.epoch == r.Source || cut == newest && cut > anchor+1) {
		wanted = append(wanted, newest)
	}
	slices.Sort(wanted)
	return slices.Compact(wanted)
}

// unbroken checks that each round from the cut on can be restored.
func (r retention) unbroken() error {
	cut, points := r.cut(), r.points()
	for round := cut; round <= r.newest(); round++ {
		if at(points, round) == nil {
			_, err := r.chain(round)
			return err
		}
	}
	return nil
}

// lastExpiredRound returns the highest round whose object and packs are not needed to replay it.
func (r retention) lastExpiredRound() uint64 { return min(r.anchor(), r.cut()-1) }

// baseFilter returns the test of whether a base, or its seal, stays.
func (r retention) baseFilter() func(*object) bool {
	anchor, hourly := r.anchor(), r.hourly(r.bases)
	return func(o *object) bool {
		if winner := at(r.bases, o.round); winner != nil && o.compare(winner) < 0 {
			return false
		}
		return o.round >= anchor || hourly[o.round] != nil || slices.Contains(r.Keep, claim.Position{Epoch: r.epoch, Round: o.round})
	}
}

// next returns when more can go, or zero. Rounds go a run at a time, up to the
// next base or the end of their hour, so that a sleeper is not tidied once per round.
func (r retention) next() (next time.Time) {
	if r.firstFormat {
		return r.nextInFirstFormat()
	}
	anchor := r.anchor()
	for round, o := range r.hourly(r.bases) {
		if round < anchor {
			next = earlier(next, o.time().Add(r.Retention))
		}
	}
	kept := r.rounds[len(upTo(r.rounds, r.cut()-1)):]
	var latest int64
	for i := 0; i+1 < len(kept); i++ {
		latest = max(latest, kept[i].millis)
		if after := kept[i+1]; i+2 == len(kept) || after.hour() != kept[i].hour() || at(r.bases, after.round) != nil {
			return earlier(next, time.UnixMilli(latest).UTC().Add(r.window()))
		}
	}
	return next
}

// nextInFirstFormat is next for an epoch in format 1, whose points go a base at a time.
func (r retention) nextInFirstFormat() time.Time {
	later := r.bases[len(upTo(r.bases, r.anchor())):]
	if len(later) == 0 {
		return time.Time{}
	}
	var next time.Time
	for _, o := range upTo(r.points(), later[0].round-1) {
		if end := o.time().Add(r.Retention); end.After(r.Now) && end.After(next) {
			next = end
		}
	}
	return next
}

// earlier takes the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
