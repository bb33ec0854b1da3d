package simulation

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
)

// This file mirrors hostdata's part in a move.

func (r *run) receive(c *claim.Claim, move claim.Moving) error {
	if r.position.Epoch > 0 {
		if err := r.setAside(); err != nil {
			return err
		}
	}
	if err := r.fill(c.Region, c.Source); err != nil {
		return err
	}
	base, err := r.uploadBase()
	if err != nil {
		return err
	}
	r.landing = &origin{move: move.ID, base: base}
	r.attach(base)
	return r.propose(state.Install{Host: r.host.ref, ID: move.ID, By: r.under.holder, Base: base})
}

func (r *run) land() error {
	from := r.landing
	if from == nil {
		return nil
	}
	if err := r.propose(state.CommitMove{Host: r.host.ref, ID: from.move, By: r.under.holder, Base: from.base}); err != nil {
		return err
	}
	if err := r.markLive(from.base.Epoch); err != nil {
		return err
	}
	r.landing = nil
	r.record(from.base)
	return nil
}

func (r *run) landAsleep() error {
	c := r.claim(r.host)
	if _, landing := c.Landing(); !landing || c.Executor() != r.under.holder || c.Source.Epoch == 0 {
		return errStale
	}
	if err := r.open(); err != nil {
		return err
	}
	return r.land()
}

func (r *run) giveUp(last uint64) error {
	c := r.claim(r.host)
	verdict, _ := trust.Release{Local: r.position, Source: c.Source, Last: last, Holder: c.Holder.Node == r.name}.Verdict()
	// Nothing reads a folder that is set aside, so the model drops that too.
	if verdict != trust.ReleaseKeep {
		r.record(claim.Position{})
	}
	return nil
}
