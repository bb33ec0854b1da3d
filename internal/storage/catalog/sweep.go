package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"torpor/internal/core/fault"
)

// SweepBuilds removes the attempts begun before olderThan that are unfinished,
// are superseded by a whole newer one, or are of a build that keep rejects.
// It then removes the contents that no build has.
// olderThan must be earlier than the start of any upload that is still running.
func (c *Catalog) SweepBuilds(ctx context.Context, keep func(id string) bool, olderThan time.Time) error {
	ids, err := c.store.Folders(ctx, BuildsPrefix)
	if err != nil {
		return err
	}
	var newer error
	for _, id := range ids {
		switch err := c.sweepBuild(ctx, id, keep, olderThan); {
		case fault.CodeOf(err) == fault.Conflict:
			newer = err // one build in a newer format does not stop the sweep of the others
		case err != nil:
			return errors.Join(err, newer)
		}
	}
	return errors.Join(newer, c.collectAll(ctx))
}

func (c *Catalog) sweepBuild(ctx context.Context, id string, keep func(id string) bool, olderThan time.Time) error {
	all, err := c.attempts(ctx, BuildsPrefix+id+"/")
	if err != nil {
		return err
	}
	var best *attempt
	if len(all) > 1 {
		best, _, err = c.newestWhole(ctx, all)
		if err != nil && !noneWhole(err) {
			return err
		}
	}
	for _, a := range all[:olderCount(all, olderThan)] {
		superseded := best != nil && a.folder < best.folder
		// keep is asked last, so that its answer is as fresh as can be.
		if !a.done || superseded || !keep(id) {
			if err := c.removeAttempt(ctx, a.folder, a.parts); err != nil {
				return err
			}
		}
	}
	return nil
}

// olderCount returns how many of the sorted attempts began before the given time.
func olderCount(all []*attempt, than time.Time) int {
	// A key's time is rounded down, and must not make an attempt seem older.
	n, _ := slices.BinarySearchFunc(all, than.Truncate(time.Millisecond), func(a *attempt, t time.Time) int { return a.began.Compare(t) })
	return n
}

// removeAttempt deletes the last object first, so that what an interruption
// leaves is unfinished rather than damaged.
func (c *Catalog) removeAttempt(ctx context.Context, folder string, parts []string) error {
	if err := c.remove(ctx, folder, doneName); err != nil {
		return err
	}
	return c.remove(ctx, folder, parts...)
}
