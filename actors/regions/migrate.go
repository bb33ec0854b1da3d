package regions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/actors/internal/supervise"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/node/storejobs"
)

// migrationPatience is how long a step of a migration may keep failing before it is given up.
const migrationPatience = 30 * time.Second

// migrate takes a migration through one phase.
func (k keeper) migrate(ctx context.Context, region state.Region) error {
	migration := region.Migration
	current := func(now *state.State) bool {
		newer, _ := now.Region(region.Name)
		return newer.Migration == migration
	}
	ctx, cancel := k.cluster.While(ctx, current)
	defer cancel()
	failpoint.Pause(ctx, "migration-"+string(migration.Phase), region.Name)
	advance := state.AdvanceMigration{Region: region.Name, To: migration.To, From: migration.Phase}
	var failingSince time.Time
	for err := k.phase(ctx, region); err != nil && ctx.Err() == nil; err = k.phase(ctx, region) {
		if migration.Phase == state.Switched {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		// A store that is wrong from the start will not get better.
		if migration.Phase == state.Checking || time.Since(failingSince) > migrationPatience {
			advance.Failure = err.Error()
			break
		}
		_ = supervise.Rest(ctx) // the loop sees that ctx has ended
	}
	if _, err := k.cluster.Propose(ctx, advance); current(k.cluster.State()) {
		return err
	}
	return nil
}

func (k keeper) phase(ctx context.Context, region state.Region) error {
	send := func(kind storejobs.Kind) error {
		return k.steward.Send(ctx, storejobs.Job{Kind: kind, Region: region.Name})
	}
	if region.Migration.Phase == state.Checking {
		if err := send(storejobs.Prepare); err != nil {
			return err
		}
	}
	if err := k.settle(ctx, region.Name); err != nil {
		return err
	}
	switch region.Migration.Phase {
	case state.Copying:
		return send(storejobs.Copy)
	case state.Switched:
		// The old store's last catalog then points at the new one.
		return send(storejobs.Catalog)
	default:
		return nil
	}
}

// settle hears from every node that may write to the region's store.
func (k keeper) settle(ctx context.Context, region string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, migrationPatience)
	defer cancel()
	for _, node := range k.cluster.State().NodesIn(region) {
		if node.Fence.Phase == state.Verified || !node.Is(state.Control) && !node.Is(state.Worker) {
			continue
		}
		if failure := k.steward.SendTo(ctx, node, storejobs.Job{Kind: storejobs.Settle}); failure != nil {
			err = errors.Join(err, fmt.Errorf("node %s: %w", node.Name, failure))
		}
	}
	if err != nil {
		return fault.New(fault.Unavailable, "%w\nevery node of the region must be up and reach the new store, or be fenced", err)
	}
	return nil
}
