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

func collectAll(ctx context.Context, node *cluster.Node) error {
	for app := range node.State().Apps() {
		if err := collect(ctx, node, app.Name); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, collectEvery)
}

// collect writes to the log only if there is something to note or to remove.
func collect(ctx context.Context, node *cluster.Node, name string) error {
	cmd, now := state.CollectBuilds{App: name}, node.State()
	// The app's build and the one before it always stay.
	if app, _ := now.App(name); len(app.Builds) <= 2 {
		return nil
	}
	_, changes, err := now.Apply(0, time.Now(), cmd)
	if err == nil && len(changes.Apps) > 0 {
		_, err = node.Propose(ctx, cmd)
	}
	return err
}
