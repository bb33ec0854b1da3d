package hostdata

import (
	"context"
	"errors"

	"torpor/internal/core/claim"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Restore makes an earlier point of a stopped host its data, as a new epoch,
// and completes the transition. The present folder may be the only good copy,
// so it is left alone until that epoch is the source. FinishStop must follow.
func (d *Data) Restore(ctx context.Context, transition claim.Restoring) error {
	if err := d.readRecord(); err != nil {
		return err
	}
	source, err := d.source()
	if err != nil {
		return err
	}
	if needed, err := d.changedBy(ctx, transition.Undoes, source); err != nil || !needed {
		return err
	}
	return d.scratch(func(staging string) error {
		opts := d.options()
		opts.Root, opts.Work = staging, hostdir.Dir(staging).Replica()
		point, err := d.stage(ctx, transition.Point, opts)
		if err != nil {
			return coded(err)
		}
		opts.Owners = point.Owners()
		from := originOf(point, CauseRestore)
		// The operator has chosen this point, so no recovery may go back from it.
		from.meta.Undo = claim.Position{}
		// What the chosen point has and the newest lacks is uploaded again: a late delete may yet hit its pieces.
		err = d.shareWithSource(ctx, &from, source)
		defer from.unpin()
		if err == nil {
			err = from.dropDamagedParent(ctx)
		}
		if err != nil {
			return err
		}
		from.replaces, from.transition = source.Epoch, transition.ID
		staged, err := d.upload(ctx, opts, from)
		if err != nil {
			return err
		}
		defer staged.Abandon()
		if err := staged.Close(ctx); err != nil {
			return coded(err)
		}
		base := staged.Status().Position
		if err := d.commit(ctx, base, from); err != nil {
			return err
		}
		from.unpin()
		if err := d.markLive(ctx, base.Epoch, from); err != nil {
			return err
		}
		return d.install(ctx, hostdir.Dir(staging), base)
	})
}

// dropDamagedParent reads the parent in full. A restore is the way out of a damaged
// newest point, so its epoch must not refer to that point's pieces unread.
func (o *origin) dropDamagedParent(ctx context.Context) error {
	if o.parent == nil {
		return nil
	}
	err := o.parent.Check(ctx)
	if errors.Is(err, history.ErrDamaged) {
		o.parent, err = nil, nil
	}
	return coded(err)
}

// stage makes a point in the empty root of opts, from the host's present folder as far as that has the same content.
func (d *Data) stage(ctx context.Context, at claim.Position, opts replica.Options) (*history.Point, error) {
	defer d.history.Pin()()
	defer d.transfer.Store(nil)
	d.transfer.Store(&Transfer{Action: Restoring})
	point, err := d.history.Load(ctx, at)
	if err != nil {
		return nil, err
	}
	staged := d.history.Copy(opts.Root)
	staged.Owner = opts.Owner
	staged.Seeds = map[string][]string{}
	for _, folder := range history.SavedFolders {
		staged.Seeds[folder] = []string{d.dir.Saved(folder)}
	}
	fetched, err := staged.Bring(ctx, point, d.restoring)
	d.metrics.fetched.Add(float64(fetched))
	return point, err
}

// install puts a closed copy of the source epoch in place of the host's folder.
func (d *Data) install(ctx context.Context, staged hostdir.Dir, at claim.Position) error {
	if err := d.setAside(ctx, "a restore replaces it"); err != nil {
		return err
	}
	if err := d.markInUse(claim.Position{}); err != nil {
		return err
	}
	if err := d.dir.RemoveData(); err != nil {
		return err
	}
	if err := d.dir.TakeData(staged); err != nil {
		return err
	}
	resumed, err := replica.Resume(d.options(), at)
	if err != nil {
		return err
	}
	d.record.Position = at
	return d.attach(resumed, unmounted)
}

// changedBy reports whether the data was last written under the trial. It is true if no trial is named.
func (d *Data) changedBy(ctx context.Context, trial string, source claim.Position) (bool, error) {
	if trial == "" {
		return true, nil
	}
	defer d.history.Pin()()
	if local := d.record.Position; local.Epoch == source.Epoch {
		source.Round = max(source.Round, local.Round)
	}
	newest, err := d.history.Newest(ctx, source)
	if err != nil {
		return false, coded(err)
	}
	return newest.Meta.Trial == trial, nil
}
