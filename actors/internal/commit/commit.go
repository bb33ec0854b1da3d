// Package commit is how actors propose the commands whose resulting state they do not need.
package commit

import (
	"context"

	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// Do commits a command.
func Do(ctx context.Context, node *cluster.Node, cmd state.Command) error {
	_, err := node.Propose(ctx, cmd)
	return err
}

// UnlessMoot commits a command, and ignores a refusal which says that its subject has changed or is gone.
func UnlessMoot(ctx context.Context, node *cluster.Node, cmd state.Command) error {
	err := Do(ctx, node, cmd)
	if code := fault.CodeOf(err); code == fault.Stale || code == fault.NotFound {
		return nil
	}
	return err
}
