package rollout

import (
	"context"
	"time"

	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/state"
)

// collectEvery is how often builds are looked through for those that nothing names.
const collectEvery = time.Hour

func collectAll(ctx context.Context, node *cluster.Node) error {
	for app := range node.State().Apps() {
		if err := collect(ctx, node, app.Name); err != nil {
			return err
		}
	}
	return supervise.Sleep(ctx, collectEvery)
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
