package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// pointTime rounds up, so that the time given to --at selects the point and not the one before.
func pointTime(t time.Time) string {
	return t.Add(time.Millisecond - 1).Local().Format(millisecondTime)
}

func incarnationFlag(cmd *cobra.Command, incarnation *string) {
	textVar(cmd, incarnation, "incarnation", "read the life `ID` of the hostname, or with \"deleted\" its deleted one")
}

func (c *console) hostPointsCommand() *cobra.Command {
	var limit int
	var incarnation string
	cmd := command("points NAME", "List the points that a host can be restored to, newest first", "torpor host points acme.localhost --limit 20",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Listing the points of " + args[0])
			points, err := node.Points(ctx, args[0], incarnation, limit)
			stop()
			if err != nil {
				return err
			}
			rows := [][]string{{"POINT", "TIME", "EPOCH BEGAN WITH"}}
			for _, p := range points {
				rows = append(rows, []string{p.ID, pointTime(p.Time), p.Cause})
			}
			if len(points) == 0 && !c.json {
				c.notef("No points yet. The first is saved when the host first wakes.")
			}
			return c.result(points, "%s", table(rows))
		}))
	incarnationFlag(cmd, &incarnation)
	countVar(cmd, &limit, "limit", 0, "list only the newest `N` (0: all)")
	return cmd
}

func (c *console) hostRestoreCommand() *cobra.Command {
	var choice wire.PointChoice
	var as, incarnation string
	var wait client.Wait
	cmd := command("restore NAME (--at TIME | --point ID)", "Take a host's data back to a point, or make a new host from one",
		"torpor host restore acme.localhost --at \"10m ago\"\ntorpor host restore acme.localhost --point 3.120 --as copy.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.follow(ctx, node, "Restoring "+args[0], cmp.Or(as, args[0]))
			done, err := node.Restore(ctx, args[0], incarnation, wire.Restore{Point: choice.Point, At: choice.At, As: as}, wait)
			stop()
			if err != nil {
				return err
			}
			if c.json {
				return c.printJSON(done)
			}
			c.warn(done.Warnings)
			name, point := done.Host.Name, fmt.Sprintf("point %s (%s)", done.Point.ID, pointTime(done.Point.Time))
			var text string
			switch {
			case wait.Detach:
				text = fmt.Sprintf("Restoring %s to %s. Follow it with: torpor host show %[1]s", name, point)
			case as != "":
				text = fmt.Sprintf("Created %s from %s of %s.%s", name, point, args[0], openHint(ctx, node, name))
			default:
				text = fmt.Sprintf("Restored %s to %s.", name, point)
			}
			if done.Replaced != "" {
				text += fmt.Sprintf("\nTo undo it: torpor host restore %s --point %s", name, done.Replaced)
			}
			return c.printf("%s", text)
		}))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if choice == (wire.PointChoice{}) && as == "" {
			return Usagef("torpor host restore needs --at TIME or --point ID; \"torpor host points\" lists the points")
		}
		return nil
	}
	choiceFlags(cmd, &choice)
	incarnationFlag(cmd, &incarnation)
	textVar(cmd, &as, "as", "create the host `NEW` from the point (by default the newest), and leave this one as it is")
	return waitFlags(cmd, &wait, noTimeout)
}
