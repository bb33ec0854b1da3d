package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) rolloutCommand() *cobra.Command {
	return group("rollout", "Follow, pause, retry and roll back an app's rollout",
		c.rolloutStatusCommand(),
		c.change("pause APP", "Keep the build from further hosts", "torpor rollout pause notes",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				rollout, err := node.PauseRollout(ctx, args[0], timeout)
				if err != nil {
					return err
				}
				return c.result(rollout, "Paused. Swaps that have begun finish. Go on with: torpor rollout resume %s", rollout.App)
			}),
		c.change("resume APP", "Let a paused rollout go on", "torpor rollout resume notes",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				rollout, err := node.ResumeRollout(ctx, args[0], timeout)
				if err != nil {
					return err
				}
				return c.result(rollout, "Resumed. Follow it with: torpor rollout status %s", rollout.App)
			}),
		c.holdCommand(), c.releaseCommand(), c.rolloutRetryCommand(), c.rollbackCommand())
}

func retryFlags(cmd *cobra.Command, req *wire.Retry) *cobra.Command {
	cmd.Flags().Uint64Var(&req.Attempt, "attempt", 0, "retry only if the failure book is at attempt `N`, so that a repeat does nothing")
	textVar(cmd, &req.Build, "build", "the `BUILD` in the failure book, if it is not the newest")
	return cmd
}

func (c *console) rolloutRetryCommand() *cobra.Command {
	var req wire.Retry
	var wait client.Wait
	var yes bool
	cmd := command("retry APP", "Take a build out of the failure book, and roll it out again with the present variables", "torpor rollout retry notes\ntorpor rollout retry notes --attempt 1",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			var err error
			req.IfRollout, err = c.announceDowngrade(ctx, node, args[0], req, yes)
			if err != nil {
				return err
			}
			retried, err := node.RetryRollout(ctx, args[0], req, wait.Timeout)
			if err != nil {
				return err
			}
			if !retried.Started {
				return c.result(retried.Rollout, "Nothing was done: the failure book is not at that attempt. See: torpor rollout status %s", retried.Rollout.App)
			}
			return c.followRollout(ctx, node, retried.Rollout, "", wait)
		}))
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before a later build is replaced")
	return waitFlags(retryFlags(cmd, &req), &wait, noTimeout)
}

// announceDowngrade warns if a retry would replace a later build, and on a terminal asks first. It then returns the rollout that it has warned about.
func (c *console) announceDowngrade(ctx context.Context, node *client.Client, name string, req wire.Retry, yes bool) (rollout string, _ error) {
	app, err := node.App(ctx, name)
	if err != nil || app.Rollout == nil {
		return "", err
	}
	for _, entry := range slices.Backward(app.Book) {
		meant := strings.HasPrefix(entry.Build+"+"+entry.Config, req.Build) && (req.Build != "" || !entry.RetryNeedsBuild)
		if !meant {
			continue
		}
		if entry.RetryReplaces == "" {
			break
		}
		c.warn([]string{fmt.Sprintf("this is a downgrade: if build %s passes, it replaces the later build %s on every host of %s, with the data as it is",
			shortID(entry.Build), shortID(entry.RetryReplaces), app.Name)})
		if c.canAsk && !yes && !c.confirm(ctx, "Go on?") {
			return "", fault.New(fault.Cancelled, "build %s was not retried", shortID(entry.Build))
		}
		return app.Rollout.ID, nil
	}
	return "", nil
}
