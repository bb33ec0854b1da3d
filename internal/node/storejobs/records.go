package storejobs

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/network/codec"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/history"
	"torpor/internal/storage/timelinestore"
)

// recordVersion has the generation in its high bits, so that a replaced cluster's records sort below its successor's.
func recordVersion(now *state.State, claimVersion uint64) uint64 {
	return now.Meta().Generation<<48 | claimVersion
}

func encode(records iter.Seq[state.Record]) ([]byte, error) {
	var data bytes.Buffer
	err := codec.WriteRecords(&data, records)
	return data.Bytes(), err
}

func (s *Runner) runHostJob(ctx context.Context, now *state.State, job Job) error {
	c, err := now.Find(job.Host)
	if err != nil {
		return err
	}
	owed := job.Duty.Region == s.cfg.Region && c.Has(job.Duty) && c.Due(job.Duty)
	switch {
	case job.Kind == WriteRecord && c.Region == s.cfg.Region && !c.Leaving():
		s.cfg.Meter.NoteHost(c)
		return s.writeRecord(ctx, now, c)
	case job.Kind == Bury && c.Leaving():
		if err := s.guard(ctx); err != nil {
			return err
		}
		s.cfg.Meter.NoteDeleted(c)
		return s.catalog.WriteTombstone(ctx, c.Incarnation)
	case job.Kind == Erase && owed:
		if err := s.eraseHost(ctx, c.Incarnation); err != nil {
			return err
		}
		s.cfg.Meter.NoteErased(usage.HostOf(c))
		return s.purgeVersions(ctx, c.Incarnation)
	case job.Kind == Clear && owed:
		past := s.cfg.Repository.History(c.Incarnation)
		if err := past.EraseEpochs(ctx, job.Duty.First, job.Duty.Last, s.guard); err != nil || c.Region == s.cfg.Region {
			return err
		}
		if err := s.catalog.DropRecord(ctx, c.Incarnation, recordVersion(now, job.Duty.Since)); err != nil {
			return err
		}
		if err := timelinestore.Erase(ctx, s.cfg.Store, c.Incarnation); err != nil {
			return err
		}
		// A later purge of the host reaches only the region that it is in by then.
		return s.purgeVersionsIfAllowed(ctx, c.Incarnation)
	}
	return fault.New(fault.Stale, "%s no longer needs the job %s", c.Name, job.Kind)
}

func (s *Runner) writeRecord(ctx context.Context, now *state.State, c *claim.Claim) error {
	data, err := encode(slices.Values([]state.Record{state.Host{Claim: c.Record().Claim()}}))
	if err != nil {
		return err
	}
	_, first := c.Transition.(claim.Creating)
	if err := s.catalog.PutRecord(ctx, c.Incarnation, recordVersion(now, c.Version), data, first); err != nil {
		return err
	}
	if !c.Owes(claim.Clear) || c.Source.Epoch == 0 {
		return nil
	}
	// Older epochs are about to go, and the holder may have died between its commit and its own live record.
	past := s.cfg.Repository.History(c.Incarnation)
	if live, err := past.LastLive(ctx); err != nil || live >= c.Source.Epoch {
		return err
	}
	return past.MarkLive(ctx, c.Source.Epoch, history.Live{Cause: "move", Time: time.Now()})
}

func (s *Runner) expire(ctx context.Context, now *state.State, incarnation string) error {
	remains, ok := now.RemainsOf(incarnation)
	if !ok {
		return fault.New(fault.Stale, "incarnation %s has no remains", incarnation)
	}
	if err := s.eraseHost(ctx, incarnation); err != nil {
		return err
	}
	if remains.Deleted && remains.Source.Epoch > 0 {
		s.cfg.Meter.NoteErased(usage.HostOf(remains.Claim()))
	}
	if err := s.catalog.Forget(ctx, incarnation); err != nil {
		return err
	}
	return s.purgeVersionsIfAllowed(ctx, incarnation)
}

// readRecord returns nil for an incarnation that has no record.
func readRecord(ctx context.Context, from *catalog.Catalog, incarnation string) (*claim.Claim, error) {
	data, err := from.Record(ctx, incarnation)
	if errors.Is(err, catalog.ErrNoRecord) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	snapshot, err := codec.ReadSnapshot(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	for c := range snapshot.Claims("") {
		if c.Incarnation == incarnation {
			return c, nil
		}
	}
	return nil, fault.New(fault.DataDamaged, "the record of incarnation %s is another's", incarnation)
}
