package custody

import (
	"context"
	"maps"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/system/folder"
	"torpor/internal/system/history"
)

// SameSchema reports whether a host has the databases that it had at a point,
// with the same schemas. Both are read from the store, never from under the app.
// A point that is gone, or a database that cannot be read, counts as a change.
func (k *Keeper) SameSchema(ctx context.Context, c *claim.Claim, point claim.Position) (bool, error) {
	if point.Epoch == 0 {
		return false, nil
	}
	var schemas [2]map[string]string
	for i, at := range []claim.Position{point, {}} {
		err := k.Read(ctx, c, at, func(_ *history.Point, dir string) (err error) {
			schemas[i], err = folder.Schemas(ctx, dir)
			return err
		})
		if ctx.Err() != nil || fault.CodeOf(err) == fault.StoreUnavailable {
			return false, coded(err)
		} else if err != nil {
			k.cfg.Log.Warn("could not compare a host's schemas", "host", c.Name, "error", err)
			return false, nil
		}
	}
	return maps.Equal(schemas[0], schemas[1]), nil
}

// changedBy reports whether the data bears a trial's mark. With no trial named, it is taken to.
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
