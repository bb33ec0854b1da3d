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

// migrationTimeout is how long a step of a migration may keep failing before it is given up.
const migrationTimeout = 30 * time.Second

// migrate takes a migration through one phase.
func (d driver) migrate(ctx context.Context, region state.Region) error {
	migration := region.Migration
	current := func(now *state.State) bool {
		newer, _ := now.Region(region.Name)
		return newer.Migration == migration
	}
	ctx, cancel := d.cluster.While(ctx, current)
	defer cancel()
	failpoint.Pause(ctx, "migration-"+string(migration.Phase), region.Name)
	advance := state.AdvanceMigration{Region: region.Name, To: migration.To, From: migration.Phase}
	var failingSince time.Time
	for err := d.phase(ctx, region); err != nil && ctx.Err() == nil; err = d.phase(ctx, region) {
		if migration.Phase == state.Switched {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		// A store that is wrong from the start will not get better.
		if migration.Phase == state.Checking || time.Since(failingSince) > migrationTimeout {
			advance.Failure = err.Error()
			break
		}
		_ = supervise.Rest(ctx) // the loop sees that ctx has ended
	}
	if _, err := d.cluster.Propose(ctx, advance); current(d.cluster.State()) {
		return err
	}
	return nil
}

func (d driver) phase(ctx context.Context, region state.Region) error {
	send := func(kind storejobs.Kind) error {
		return d.storeJobs.Send(ctx, storejobs.Job{Kind: kind, Region: region.Name})
	}
	if region.Migration.Phase == state.Checking {
		if err := send(storejobs.Prepare); err != nil {
			return err
		}
	}
	if err := d.syncNodes(ctx, region.Name); err != nil {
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

// syncNodes waits until every node that may write to the region's store has confirmed the migration's phase.
func (d driver) syncNodes(ctx context.Context, region string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, migrationTimeout)
	defer cancel()
	for _, node := range d.cluster.State().NodesIn(region) {
		if node.Fence.Phase == state.Verified || !node.KeepsData() {
			continue
		}
		if failure := d.storeJobs.SendTo(ctx, node, storejobs.Job{Kind: storejobs.AwaitPhase}); failure != nil {
			err = errors.Join(err, fmt.Errorf("node %s: %w", node.Name, failure))
		}
	}
	if err != nil {
		return fault.New(fault.Unavailable, "%w\nevery node of the region must be up and reach the new store, or be fenced", err)
	}
	return nil
}
