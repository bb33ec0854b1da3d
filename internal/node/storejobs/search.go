package storejobs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
)

// readers is how many incarnations are looked at at once.
const readers = 16

type searchAsk struct{ Name string }

type findings struct{ Findings []state.Finding }

var searchCall = rpc.Declare[searchAsk, findings]("Search", rpc.Controls)

// Search returns what the regions' stores show of the unclaimed incarnations that may be lives of a hostname.
func (s *Runner) Search(ctx context.Context, name string) ([]state.Finding, error) {
	var all []state.Finding
	now := s.cfg.Cluster.State()
	for region := range now.Regions() {
		if len(now.NodesIn(region.Name)) == 0 {
			continue
		}
		err := s.inRegion(ctx, region.Name, func(ctx context.Context, node state.Node) error {
			found, err := searchCall.Call(ctx, s.cfg.Peers, node.ID, searchAsk{Name: name})
			all = append(all, found.Findings...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Runner) serveSearch(ctx context.Context, _ mesh.Peer, ask searchAsk) (findings, error) {
	// A recovery that left this region out has not fenced the old cluster's nodes here.
	for _, cluster := range s.cfg.Cluster.State().Meta().Predecessors {
		if err := store.FenceCluster(ctx, s.cfg.Store, cluster); err != nil {
			return findings{}, err
		}
	}
	now := s.cfg.Cluster.State()
	found, err := Survey(ctx, s.cfg.Region, s.cfg.Store, s.cfg.Key, func(incarnation string) bool { return !now.Claimed(incarnation) })
	// A host's newest epoch, or its tombstone, may be in a region that has no record of it.
	return findings{slices.DeleteFunc(found, func(f state.Finding) bool { return f.Record != nil && f.Record.Name != ask.Name })}, err
}

// Survey returns what a region's store shows of each incarnation that wanted picks.
func Survey(ctx context.Context, region string, in store.Store, key crypt.Key, wanted func(incarnation string) bool) ([]state.Finding, error) {
	records, repository := catalog.New(in, key), history.NewRepository(in, key, "")
	recorded, err := records.Incarnations(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := repository.Incarnations(ctx)
	if err != nil {
		return nil, err
	}
	incarnations := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, stored))))
	incarnations = slices.DeleteFunc(incarnations, func(incarnation string) bool { return !wanted(incarnation) })
	found := make([]state.Finding, len(incarnations))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i, incarnation := range incarnations {
		found[i] = state.Finding{Region: region, Incarnation: incarnation}
		group.Go(func() error {
			if err := examine(ctx, &found[i], records, repository.History(incarnation)); err != nil {
				return fmt.Errorf("incarnation %s in region %s: %w", incarnation, region, err)
			}
			return nil
		})
	}
	return found, group.Wait()
}

func examine(ctx context.Context, f *state.Finding, records *catalog.Catalog, past *history.History) (err error) {
	f.Record, err = readRecord(ctx, records, f.Incarnation)
	if err != nil {
		return err
	}
	if f.Record == nil {
		f.Buried, err = records.HasTombstone(ctx, f.Incarnation)
		if err != nil {
			return err
		}
	}
	f.Live, err = past.LastLive(ctx)
	if err != nil {
		return err
	}
	f.Last, err = past.LastEpoch(ctx)
	if err != nil || f.Buried {
		return err
	}
	f.WrittenIn = f.Live
	if f.Record != nil && f.Record.Region == f.Region {
		f.WrittenIn = max(f.Live, f.Record.Source.Epoch)
	}
	if f.WrittenIn == 0 {
		return nil
	}
	meta, err := past.NewestMeta(ctx, f.WrittenIn)
	if errors.Is(err, history.ErrDamaged) || errors.Is(err, history.ErrNewer) {
		// One host must not stop a recovery. Its wake refuses the data.
		return nil
	}
	f.Writer = meta.Writer()
	return err
}
