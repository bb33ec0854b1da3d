package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) rollbackCommand() *cobra.Command {
	var req wire.Rollback
	var wait client.Wait
	cmd := command("rollback APP [--with-data | --keep-data] [--dry-run]", "Withdraw the latest build, at whatever stage it is; the variables stay as they are",
		"torpor rollout rollback notes --dry-run\ntorpor rollout rollback notes --with-data",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			if !req.DryRun && !c.json {
				if err := c.announceRollback(ctx, node, args[0], wait); err != nil {
					return err
				}
			}
			stop := c.busy("Rolling back " + args[0])
			result, err := node.Rollback(ctx, args[0], req, wait)
			stop()
			if err != nil {
				return err
			}
			return c.reportRollback(args[0], req, result, wait.Detach)
		}))
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "change nothing, and list the hosts whose writes --with-data would set aside")
	return waitFlags(dataFlags(cmd, &req.Data), &wait, noTimeout)
}

// dataFlags adds the choice of what becomes of the data of a host that goes back.
func dataFlags(cmd *cobra.Command, data *string) *cobra.Command {
	var withData, keepData bool
	cmd.Flags().BoolVar(&withData, "with-data", false, "also take each host's data back to before the build; later writes are set aside")
	cmd.Flags().BoolVar(&keepData, "keep-data", false, "start the earlier build on the data as it is, even where a migration has changed it")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case withData && keepData:
			return Usagef("give --with-data or --keep-data, not both")
		case withData:
			*data = "with-data"
		case keepData:
			*data = "keep-data"
		}
		return nil
	}
	return cmd
}

// announceRollback says what a rollback is about to withdraw, which need not be the latest change.
func (c *console) announceRollback(ctx context.Context, node *client.Client, app string, wait client.Wait) error {
	plan, err := node.Rollback(ctx, app, wire.Rollback{DryRun: true}, client.Wait{Timeout: wait.Timeout})
	if err != nil {
		return err
	}
	kept := "The variables stay as they are."
	if len(plan.Variables) > 0 {
		kept = "The build stays."
	}
	c.notef("About to roll back %s. %s", describeRollback(app, plan), kept)
	return nil
}

func describeRollback(app string, plan wire.RolledBack) string {
	if len(plan.Variables) > 0 {
		return fmt.Sprintf("the change of %s in the variables of %s", strings.Join(plan.Variables, ", "), app)
	}
	return fmt.Sprintf("%s from build %s to %s", app, shortID(plan.From), shortID(plan.To))
}

func (c *console) reportRollback(app string, req wire.Rollback, result wire.RolledBack, detached bool) error {
	builds := describeRollback(app, result)
	rows, bound := [][]string{{"HOST", "POINT", "WITH --with-data"}}, []string(nil)
	for _, h := range result.Hosts {
		effect := "loses nothing"
		if h.Point == "" {
			effect = "has no point, and stays held"
		} else if h.TookWrites {
			effect = "has writes set aside"
		}
		rows = append(rows, []string{h.Name, h.Point, effect})
		if h.Held {
			bound = append(bound, h.Name)
		}
	}
	switch {
	case req.DryRun && len(result.Hosts) == 0:
		return c.result(result, "This would roll back %s. No host has that build's data.", builds)
	case req.DryRun:
		return c.result(result, "This would roll back %s.\n\n%s", builds, table(rows))
	case detached:
		return c.result(result, "Rolling back %s. Follow it with: torpor rollout status %s", builds, app)
	case len(result.Hosts) == 0:
		return c.result(result, "Rolled back %s. No host had to go back.", builds)
	case len(bound) == 0:
		return c.result(result, "Rolled back %s, on %s.", builds, count(len(result.Hosts), "host"))
	}
	return stillBoundError("rolled back "+builds, bound, req.Data)
}

func stillBoundError(done string, bound []string, data string) error {
	advice := "their data or schema has changed, or they have no point to compare with, so repeat this with --with-data, which sets their later writes aside, or with --keep-data"
	if data != "" {
		advice = "they are fenced, or have no point that can be restored; see torpor host show, or repeat this with --keep-data"
	}
	return fault.New(fault.Conflict, "%s, but the withdrawn build still has %s: %s\n%s",
		done, count(len(bound), "host"), firstFew(bound), advice)
}
