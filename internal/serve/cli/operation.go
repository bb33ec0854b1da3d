package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) operationCommand() *cobra.Command {
	return group("op", "List and cancel planned work on hosts",
		c.operationListCommand(),
		command("show ID", "Show an operation, and what it waits for", "torpor op show 42", c.withNode(c.showOperation)),
		c.change("cancel ID", "Take an operation that has not begun out of the queue", "torpor op cancel 42",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				op, err := node.CancelOperation(ctx, args[0], timeout)
				if err != nil {
					return err
				}
				return c.result(op, "Cancelled the %s of %s.", op.Action, op.Host)
			}))
}

func (c *console) operationListCommand() *cobra.Command {
	var query wire.OperationQuery
	cmd := command("list", "List the operations that wait or run", "torpor op list\ntorpor op list --all --host acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			ops, err := node.Operations(ctx, query)
			if err != nil {
				return err
			}
			return c.result(ops, "%s", operationTable(ops))
		}))
	cmd.Flags().BoolVar(&query.All, "all", false, "also list those that ended lately")
	textVar(cmd, &query.Host, "host", "only those on the host `NAME`")
	return cmd
}

func operationTable(ops []wire.Operation) string {
	rows := [][]string{{"ID", "HOST", "ACTION", "SOURCE", "STATE", "WHY"}}
	for _, op := range ops {
		why := cmp.Or(op.Message, op.Reason)
		if op.Blocker != nil {
			why = op.Blocker.Message
		}
		rows = append(rows, []string{op.ID, op.Host, op.Action, describeSources(op), op.State, why})
	}
	return table(rows)
}

func describeSources(op wire.Operation) string {
	text := strings.Join(op.Sources, ",")
	if op.Cause != "" {
		text += " (" + op.Cause + ")"
	}
	return text
}

func (c *console) showOperation(ctx context.Context, node *client.Client, args []string) error {
	op, err := node.Operation(ctx, args[0])
	if err != nil {
		return err
	}
	pairs := [][2]string{
		{"ID", op.ID}, {"Host", op.Host}, {"App", op.App}, {"Action", op.Action}, {"Source", describeSources(op)},
		{"Rank", strconv.Itoa(op.Rank)}, {"State", op.State}, {"Reason", op.Reason}, {"Message", op.Message}, {"Created", timestamp(op.CreatedAt)},
	}
	if op.EndedAt != nil {
		pairs = append(pairs, [2]string{"Ended", timestamp(*op.EndedAt)})
	}
	if b := op.Blocker; b != nil {
		clears := "only an operator can clear it"
		if b.Clears {
			clears = "it clears by itself"
		}
		pairs = append(pairs, [2]string{"Waits for", b.Code + ": " + b.Message}, [2]string{"Blocked by", b.Label + " (" + b.Link + "); " + clears})
	}
	return c.result(op, "%s", details(pairs))
}
