package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) regionCommand() *cobra.Command {
	return group("region", "List, add and remove regions, and change their stores",
		command("list", "List regions and their stores", "torpor region list", c.withNode(c.listRegions)),
		c.regionAddCommand(), c.regionMigrateCommand(), c.regionRemoveCommand())
}

func (c *console) listRegions(ctx context.Context, node *client.Client, _ []string) error {
	regions, err := node.Regions(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "NODES", "HOSTS", "STORE", "MIGRATION"}}
	for _, r := range regions {
		rows = append(rows, []string{r.Name, strconv.Itoa(r.Nodes), strconv.Itoa(r.Hosts), r.Store, describeMigration(r.Migration)})
	}
	return c.result(regions, "%s", table(rows))
}

func describeMigration(m *wire.Migration) string {
	if m == nil {
		return ""
	}
	text := m.State
	if m.Store != "" {
		text += " (" + m.Store + ")"
	}
	if m.Message != "" {
		text += ": " + m.Message
	}
	return text
}

func (c *console) regionAddCommand() *cobra.Command {
	var store string
	cmd := c.change("add NAME --store URL", "Add a region with a store of its own",
		"torpor region add eu --store 's3://torpor-eu/prod?region=eu-west-1'",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			stop := c.busy("Adding " + args[0])
			region, err := node.AddRegion(ctx, wire.NewRegion{Name: args[0], Store: store}, timeout)
			stop()
			if err != nil {
				return err
			}
			return c.result(region, "Added region %s. Admit a node to it with: torpor node token --region %s", region.Name, region.Name)
		})
	textVar(cmd, &store, "store", "the store's `URL`: file:///abs/dir or s3://bucket/prefix (required)")
	require(cmd, "store")
	return cmd
}

func (c *console) regionMigrateCommand() *cobra.Command {
	var req wire.Migrate
	var cancel bool
	var wait client.Wait
	cmd := command("migrate NAME --store URL [--cancel]", "Copy a region's data to an empty store, and switch to it",
		"torpor region migrate eu --store 's3://torpor-eu/prod?region=eu-west-1'\ntorpor region migrate eu --cancel",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			if !cancel {
				return c.migrate(ctx, node, args[0], req, wait)
			}
			region, err := node.CancelMigration(ctx, args[0], wait.Timeout)
			if err != nil {
				return err
			}
			return c.result(region, "%s keeps the store %s.", region.Name, region.Store)
		}))
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if req.Store == "" && !cancel {
			return Usagef("%s needs --store URL or --cancel", cmd.CommandPath())
		}
		return nil
	}
	textVar(cmd, &req.Store, "store", "the new store's `URL`")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "give up the migration that is under way")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) migrate(ctx context.Context, node *client.Client, name string, req wire.Migrate, wait client.Wait) error {
	label := "Migrating " + name
	stop := c.watch(ctx, label, func(ctx context.Context) string {
		regions, _ := node.Regions(ctx) // a failed poll only hides the step
		for _, r := range regions {
			if r.Name == name && r.Migration != nil {
				return label + ": " + r.Migration.State
			}
		}
		return ""
	})
	region, err := node.Migrate(ctx, name, req, wait)
	stop()
	if err != nil {
		return err
	}
	if wait.Detach {
		return c.result(region, "Migrating %s. Follow it with: torpor region list", region.Name)
	}
	return c.result(region, "%s now uses the store %s.", region.Name, region.Store)
}

func (c *console) regionRemoveCommand() *cobra.Command {
	var abandon, yes bool
	cmd := c.change("remove NAME [--abandon]", "Remove a region that is empty, or lost",
		"torpor region remove eu\ntorpor region remove eu --abandon --yes",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			if abandon && !yes && !c.confirm(ctx, fmt.Sprintf("Remove the region %s, and forget all its nodes and hosts?", args[0])) {
				return fault.New(fault.Cancelled, "%s was not removed", args[0])
			}
			if err := node.RemoveRegion(ctx, args[0], abandon, timeout); err != nil {
				return err
			}
			return c.result(deletion{Name: args[0], Deleted: true}, "Removed region %s.", args[0])
		})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if abandon && !yes && !c.canAsk {
			return Usagef("there is no terminal to confirm on; add --yes to abandon the region")
		}
		return nil
	}
	cmd.Flags().BoolVar(&abandon, "abandon", false, "also forget the nodes and hosts of a region that is lost")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}
