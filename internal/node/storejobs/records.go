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
	"torpor/internal/network/codec"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/history"
)

// recordVersion puts the generation on top, so that a cluster that was replaced cannot outbid its successor.
func recordVersion(now *state.State, claimVersion uint64) uint64 {
	return now.Meta().Generation<<48 | claimVersion
}

func encode(records iter.Seq[state.Record]) ([]byte, error) {
	var data bytes.Buffer
	err := codec.WriteRecords(&data, records)
	return data.Bytes(), err
}

func (s *Runner) tendHost(ctx context.Context, now *state.State, e Job) error {
	c, err := now.Find(e.Host)
	if err != nil {
		return err
	}
	past := s.cfg.Repository.History(c.Incarnation)
	owed := e.Duty.Region == s.cfg.Region && c.Has(e.Duty) && c.Due(e.Duty)
	switch {
	case e.Kind == Describe && c.Region == s.cfg.Region && !c.Leaving():
		return s.describe(ctx, now, c)
	case e.Kind == Bury && c.Leaving():
		if err := s.guard(ctx); err != nil {
			return err
		}
		return s.catalog.Bury(ctx, c.Incarnation)
	case e.Kind == Erase && owed:
		return past.Erase(ctx, s.guard)
	case e.Kind == Clear && owed:
		if err := past.EraseEpochs(ctx, e.Duty.First, e.Duty.Last, s.guard); err != nil || c.Region == s.cfg.Region {
			return err
		}
		return s.catalog.DropRecord(ctx, c.Incarnation, recordVersion(now, e.Duty.Since))
	}
	return fault.New(fault.Stale, "%s no longer needs the errand %s", c.Name, e.Kind)
}

func (s *Runner) describe(ctx context.Context, now *state.State, c *claim.Claim) error {
	data, err := encode(slices.Values([]state.Record{state.Host{Claim: state.Description(c)}}))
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
	if _, ok := now.RemainsOf(incarnation); !ok {
		return fault.New(fault.Stale, "incarnation %s has no remains", incarnation)
	}
	if err := s.cfg.Repository.History(incarnation).Erase(ctx, s.guard); err != nil {
		return err
	}
	return s.catalog.Forget(ctx, incarnation)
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
	holder, err := codec.ReadSnapshot(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	for c := range holder.Claims("") {
		if c.Incarnation == incarnation {
			return c, nil
		}
	}
	return nil, fault.New(fault.DataDamaged, "the record of incarnation %s is another's", incarnation)
}
