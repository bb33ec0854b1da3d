package hostdata

import (
	"context"
	"errors"
	"syscall"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/pressure"
	"torpor/internal/machine/wait"
)

// purgePoll is how soon a stop notices that its host is being purged.
const purgePoll = 50 * time.Millisecond

var errPurged = errors.New("the host is being purged")

// purged reports whether the host's data is about to be erased, so that nothing of it need be saved.
func (d *Data) purged() bool {
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err != nil {
		return false
	}
	switch t := c.Transition.(type) {
	case claim.Deleting:
		return t.Purge
	case claim.Parking:
		return t.Purge
	}
	return false
}

// UntilPurged returns a context that also ends once the host is being purged.
func (d *Data) UntilPurged(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for ctx.Err() == nil && !d.purged() {
			_ = wait.Sleep(ctx, purgePoll) // the loop checks ctx
		}
	}()
	return ctx, cancel
}

// whileRoom returns a context that also ends once a stop's saving uses up the reserve. A small round always fits.
func (d *Data) whileRoom(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	now := d.space()
	allowed := now.Free - 2*pressure.FullBelow
	go func() {
		defer cancel()
		for wait.Sleep(ctx, now.Pause()) == nil {
			now = d.space()
			if now.Free < min(now.Floor(d.use.blamed.Load()), allowed) {
				d.use.refused.Store(true)
				return
			}
		}
	}()
	return ctx, cancel
}

// fateOf says what becomes of the changes that a stop has failed to save.
func (d *Data) fateOf(err error) pressure.Fate {
	if d.purged() {
		return pressure.Drop
	}
	// Replication hands some errors on as text alone.
	noRoom := d.use.refused.Load() || errors.Is(err, syscall.ENOSPC) || d.CanSave() != nil
	c, missing := d.cfg.Cluster.State().Find(d.ref)
	if !noRoom || missing != nil {
		return pressure.Retry
	}
	return pressure.Unsaved{Blamed: d.use.blamed.Load(), Stopped: c.Stopped, Deleted: c.Leaving()}.Fate()
}

// giveUpSaving leaves the host with no local copy. The store has every change that an answer has waited for.
func (d *Data) giveUpSaving(ctx context.Context, fate pressure.Fate) error {
	if attached := d.Replica(); attached != nil {
		d.detach()
		d.record.Position = attached.Status().Position
	}
	d.landing = nil
	if fate == pressure.SetAside {
		d.useBallast()
		return d.setAside(ctx, "its last changes do not fit on the disk; the next wake goes on from the store")
	}
	// The folder goes before the position is committed, since Raft may need its room.
	d.noteLater(d.ref, d.record.Position)
	d.record.Position = claim.Position{}
	return nil
}
