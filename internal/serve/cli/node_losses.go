package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) listLosses(ctx context.Context, node *client.Client, _ []string) error {
	list, err := node.Nodes(ctx)
	if err != nil {
		return err
	}
	return c.result(list.Losses, "%s", lossTable(list.Losses...))
}

func lossTable(losses ...wire.NodeLoss) string {
	rows := [][]string{{"ID", "NODE", "TIME", "REASON", "STATE", "HOSTS", "AWAKE", "MOVED"}}
	for _, loss := range losses {
		var moved []string
		for _, to := range slices.Sorted(maps.Keys(loss.MovedTo)) {
			moved = append(moved, fmt.Sprintf("%d to %s", loss.MovedTo[to], to))
		}
		rows = append(rows, []string{
			strconv.FormatUint(loss.ID, 10), loss.Node, timestamp(loss.At), loss.Reason, loss.State,
			strconv.Itoa(loss.Hosts), strconv.Itoa(loss.Awake), strings.Join(moved, ", "),
		})
	}
	return table(rows)
}

func (c *console) hintAtLosses(losses []wire.NodeLoss) {
	for _, loss := range losses {
		if loss.State == "lost" {
			c.hintf("%s had %s. See where they went with: torpor node loss %[1]s", loss.Node, count(loss.Hosts, "host"))
		}
	}
}

func (c *console) nodeLossCommand() *cobra.Command {
	var id int
	cmd := command("loss NAME", "List the hosts that a lost node had, and where they went", "torpor node loss n2\ntorpor node loss n2 --id 7",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			list, err := node.Nodes(ctx)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(list.Losses, func(loss wire.NodeLoss) bool { return loss.Node == args[0] && (id == 0 || loss.ID == uint64(id)) })
			if i < 0 {
				return fault.New(fault.NotFound, "no such loss of node %s is kept; see: torpor node losses\n"+
					"a node that is not fenced still has its hosts; see: torpor host list --node %[1]s", args[0])
			}
			page, err := node.NodeLoss(ctx, list.Losses[i].ID)
			if err != nil {
				return err
			}
			return c.result(page, "%s\n\n%s", lossTable(page.Loss), lostHostTable(page.Hosts))
		}))
	countVar(cmd, &id, "id", 0, "the loss with the id `N`, and not the node's latest")
	return cmd
}

func lostHostTable(hosts []wire.LostHost) string {
	rows := [][]string{{"HOST", "APP", "OUTCOME", "TO", "TIME", "NOW ON"}}
	for _, host := range hosts {
		at, now := "", host.Node
		if host.At != nil {
			at = timestamp(*host.At)
		}
		if host.Deleted {
			now = "(deleted)"
		}
		rows = append(rows, []string{host.Name, host.App, host.Outcome, host.To, at, now})
	}
	return table(rows)
}
