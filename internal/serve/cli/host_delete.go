package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostDeleteCommand() *cobra.Command {
	var req wire.DeleteHost
	var wait client.Wait
	var yes bool
	cmd := command("delete NAME", "Stop a host, remove its data and free its name", "torpor host delete acme.localhost --purge --yes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			// The lookup comes before the question, so that the answer cannot
			// apply to a host that is recreated while the user thinks.
			host, err := node.Host(ctx, args[0])
			if err != nil {
				return err
			}
			req.Incarnation = cmp.Or(req.Incarnation, host.Incarnation)
			if !yes {
				question := fmt.Sprintf("Delete %s, a host of %s, and its data?", host.Name, host.App)
				if req.Purge {
					question = fmt.Sprintf("Delete %s, a host of %s, and erase its data for good?", host.Name, host.App)
				}
				if !c.confirm(ctx, question) {
					return fault.New(fault.Cancelled, "%s was not deleted", host.Name)
				}
			}
			stop := c.busy("Deleting " + host.Name)
			// The lookup also takes an alias, which the delete must refuse.
			err = node.DeleteHost(ctx, args[0], req, wait)
			stop()
			if err != nil {
				return err
			}
			done := deletion{Name: host.Name, Incarnation: req.Incarnation, Deleted: !wait.Detach}
			if wait.Detach {
				return c.result(done, "%s is being deleted.", host.Name)
			}
			return c.result(done, "Deleted %s.", host.Name)
		}))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !yes && !c.canAsk {
			return Usagef("there is no terminal to confirm on; add --yes to delete the host")
		}
		return nil
	}
	textVar(cmd, &req.Incarnation, "incarnation", "delete the host only if its incarnation is `ID`")
	cmd.Flags().BoolVar(&req.Purge, "purge", false, "keep nothing in the store; otherwise the data stays there for its retention period")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return waitFlags(cmd, &wait, wire.DefaultTimeout)
}
