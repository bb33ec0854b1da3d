package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostMoveCommand() *cobra.Command {
	var to wire.Move
	var cancel bool
	var wait client.Wait
	cmd := command("move NAME (--node NODE | --region REGION | --cancel)", "Move a host to another node or region",
		"torpor host move acme.localhost --node n2\ntorpor host move acme.localhost --region eu",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			if !cancel {
				return c.move(ctx, node, args[0], to, wait)
			}
			host, err := node.CancelMove(ctx, args[0], wait.Timeout)
			if err != nil {
				return err
			}
			return c.result(host, "%s stays on %s.", host.Name, host.Node)
		}))
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if (to.Node != "" && to.Region != "") || cancel == (to != wire.Move{}) {
			return Usagef("%s needs exactly one of --node NODE, --region REGION and --cancel", cmd.CommandPath())
		}
		return nil
	}
	textVar(cmd, &to.Node, "node", "move the host to `NODE`")
	textVar(cmd, &to.Region, "region", "move the host to any worker of `REGION`")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "give up the move that is under way")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) move(ctx context.Context, node *client.Client, name string, to wire.Move, wait client.Wait) error {
	stop := c.follow(ctx, node, "Moving "+name, name)
	host, err := node.Move(ctx, name, to, wait)
	stop()
	if err != nil {
		return err
	}
	if wait.Detach {
		return c.result(host, "Moving %s to %s. Follow it with: torpor host show %s", host.Name, cmp.Or(host.Target, to.Node, to.Region), host.Name)
	}
	return c.result(host, "%s is on %s, in region %s.", host.Name, host.Node, host.Region)
}

func (c *console) adoptHost(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	stop := c.busy("Adopting " + args[0])
	host, err := node.Adopt(ctx, args[0], timeout)
	stop()
	if err != nil {
		return err
	}
	return c.result(host, "Adopted %s, a host of %s, in region %s.", host.Name, host.App, host.Region)
}
