package rollout

import (
	"context"
	"time"

	"torpor/cluster"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
)

// collectEvery is how often unused builds are collected.
const collectEvery = time.Hour

func collectAll(ctx context.Context, node *cluster.Node, sureTime func() time.Time) error {
	for app := range node.State().Apps() {
		if err := collect(ctx, node, app.Name, sureTime()); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, collectEvery)
}

func collect(ctx context.Context, node *cluster.Node, name string, sure time.Time) error {
	cmd := state.CollectBuilds{App: name}
	due, err := collectionIsDue(node.State(), cmd, time.Now(), sure)
	if due {
		_, err = node.Propose(ctx, cmd)
	}
	return err
}

// collectionIsDue reports whether cmd has something to note or to remove. The log dates a command
// by the wall clock, so cmd waits while it would remove a build whose time has not surely come.
func collectionIsDue(now *state.State, cmd state.CollectBuilds, wall, sure time.Time) (bool, error) {
	// The app's build and the one before it always stay.
	if app, _ := now.App(cmd.App); len(app.Builds) <= 2 {
		return false, nil
	}
	byWall, changes, err := now.Apply(0, wall, cmd)
	if err != nil || len(changes.Apps) == 0 {
		return false, err
	}
	bySure, _, err := now.Apply(0, sure, cmd)
	if err != nil {
		return false, err
	}
	left, _ := byWall.App(cmd.App)
	needed, _ := bySure.App(cmd.App)
	return len(left.Builds) >= len(needed.Builds), nil
}
