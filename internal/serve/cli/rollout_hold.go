package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) holdCommand() *cobra.Command {
	var req wire.HoldStep
	cmd := c.change("hold APP --host NAME [--manual]", "Keep rollouts from one host until it is released", "torpor rollout hold notes --host acme.localhost",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			host, err := node.Hold(ctx, args[0], req, timeout)
			if err != nil {
				return err
			}
			return c.result(host, "%s stays on its build until: torpor rollout release %s --host %[1]s", host.Name, host.App)
		})
	textVar(cmd, &req.Host, "host", "the host's `NAME` (required)")
	require(cmd, "host")
	cmd.Flags().BoolVar(&req.Manual, "manual", false, "leave every later rollout for a release of its own too")
	return cmd
}

func (c *console) releaseCommand() *cobra.Command {
	var req wire.ReleaseStep
	var wait client.Wait
	cmd := command("release APP --host NAME [--for-good]", "Let the rollout reach a host that is held", "torpor rollout release notes --host acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Releasing " + req.Host)
			host, err := node.Release(ctx, args[0], req, wait)
			stop()
			if err != nil {
				return err
			}
			return c.result(host, "%s is released. It is %s, with build %s.", host.Name, host.State, shortID(host.Build))
		}))
	textVar(cmd, &req.Host, "host", "the host's `NAME` (required)")
	require(cmd, "host")
	cmd.Flags().BoolVar(&req.ForGood, "for-good", false, "also end --manual, so that later rollouts need no release")
	return waitFlags(cmd, &wait, wire.DefaultTimeout)
}
