package hostdata

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/storage/history"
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
	past := d.history
	if c.Region != d.cfg.Region {
		past = history.NewRepository(d.cfg.RemoteStore(c.Region), d.cfg.Scratch).History(c.Incarnation)
	}
	from, err := d.fill(ctx, past, c.Source, steps)
	if err != nil {
		return err
	}
	begun, err := d.upload(ctx, d.options(), from)
	if err != nil {
		return err
	}
	from.cause, from.transition = causeMove, move.ID
	d.landing = &from
	d.replica.Store(begun)
	from.base = begun.Status().Position
	_, err = d.propose(ctx, state.Install{Host: d.ref, ID: move.ID, By: d.right.Holder, Base: from.base})
	return err
}

// Land commits the move that this wake is part of, if there is one. No client may be admitted before it returns.
func (d *Data) Land(ctx context.Context) error {
	from := d.landing
	if from == nil {
		return nil
	}
	failpoint.Pause(ctx, "probing", d.ref.Name)
	if _, err := d.propose(ctx, state.CommitMove{Host: d.ref, ID: from.transition, By: d.right.Holder, Base: from.base}); err != nil {
		return err
	}
	failpoint.Pause(ctx, "committed", d.ref.Name)
	// A failure up to here drops the folder, and the next wake starts an epoch that is marked live.
	if err := d.markLive(ctx, from.base.Epoch, *from); err != nil {
		return err
	}
	d.landing = nil
	return d.note(from.base)
}

// LandAsleep carries out a landing in which the app is not started. Settle must follow.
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
// of an epoch after last. Settle must follow, and removes the folder.
func (d *Data) GiveUp(ctx context.Context, last uint64) error {
	if err := d.take(); err != nil {
		return err
	}
	local := d.record.Position.Epoch
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err != nil || local == 0 || local > last || c.Holder.Node == d.right.Holder.Node {
		return err
	}
	d.forget(d.ref)
	if local >= c.Source.Epoch {
		// Nobody has read the store's copy back yet, so this may be the only good one.
		if err := d.setAside(ctx, "the host has gone to another node"); err != nil {
			return err
		}
	}
	return d.note(claim.Position{})
}
