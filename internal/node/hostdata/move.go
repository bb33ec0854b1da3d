package hostdata

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
	"torpor/internal/machine/failpoint"
)

// receive starts the epoch of a host that is moving here. It becomes the source
// only with Land, so until then the move can be rolled back.
func (d *Data) receive(ctx context.Context, c *claim.Claim, move claim.Moving, steps Steps) error {
	failpoint.Pause(ctx, "installing", c.Name)
	if d.record.Position.Epoch > 0 {
		if err := d.setAside(ctx, "the host is moving back here"); err != nil {
			return err
		}
	}
	from, err := d.fill(ctx, c.Source, steps)
	defer from.unpin()
	if err != nil {
		return err
	}
	begun, err := d.upload(ctx, d.options(), from)
	if err != nil {
		return err
	}
	from.cause, from.transition = causeMove, move.ID
	from.parent, from.known = nil, nil
	d.landing = &from
	d.replica.Store(begun)
	from.base = begun.Status().Position
	_, err = d.propose(ctx, state.Install{Host: d.ref, ID: move.ID, By: d.lease.Holder, Base: from.base})
	return err
}

// Land commits the move that this wake is part of, if there is one. No client may be admitted before it returns.
func (d *Data) Land(ctx context.Context) error {
	from := d.landing
	if from == nil {
		return nil
	}
	failpoint.Pause(ctx, "probing", d.ref.Name)
	if _, err := d.propose(ctx, state.CommitMove{Host: d.ref, ID: from.transition, By: d.lease.Holder, Base: from.base}); err != nil {
		return err
	}
	failpoint.Pause(ctx, "committed", d.ref.Name)
	// A failure up to here drops the folder, and the next wake starts an epoch that is marked live.
	if err := d.markLive(ctx, from.base.Epoch, *from); err != nil {
		return err
	}
	d.landing = nil
	return d.markInUse(from.base)
}

// LandAsleep carries out a landing in which the app is not started. FinishStop must follow.
func (d *Data) LandAsleep(ctx context.Context) error {
	c, err := d.claim()
	if err != nil {
		return err
	}
	if _, landing := c.Landing(); !landing || c.Source.Epoch == 0 {
		return fault.New(fault.Stale, "%s is not landing here", c.Name)
	}
	if err := d.Open(ctx, Steps{Mount: unmounted}); err != nil {
		return err
	}
	return d.Land(ctx)
}

// GiveUp drops the copy of a host that has gone to another node, unless it is
// of an epoch after last. FinishStop must follow, and removes the folder.
func (d *Data) GiveUp(ctx context.Context, last uint64) error {
	if err := d.readRecord(); err != nil {
		return err
	}
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err != nil {
		return err
	}
	verdict, why := trust.Release{Local: d.record.Position, Source: c.Source, Last: last, Holder: c.Holder.Node == d.lease.Holder.Node}.Verdict()
	if verdict == trust.ReleaseKeep {
		return nil
	}
	d.forget(d.ref)
	if verdict == trust.ReleaseSetAside {
		if err := d.setAside(ctx, why); err != nil {
			return err
		}
	}
	return d.markInUse(claim.Position{})
}
