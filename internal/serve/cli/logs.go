package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) logsCommand() *cobra.Command {
	var query wire.LogQuery
	cmd := command("logs NAME", "Print a host's log, without waking it", "torpor logs acme.localhost -f --tail 20",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			err := node.Logs(ctx, args[0], query, c.printLogLine)
			// An interrupt is the ordinary way to stop following.
			if query.Follow && errors.Is(ctx.Err(), context.Canceled) {
				return nil
			}
			return err
		}))
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "keep printing new lines")
	countVar(cmd, &query.Tail, "tail", 0, "start `N` lines from the end (0: all that are kept)")
	return cmd
}

func (c *console) printLogLine(line wire.LogLine) error {
	if c.json {
		return c.printJSONLine(line)
	}
	return c.printf("%s %-7s %s", line.Time.Local().Format(millisecondTime), line.Source,
		visible(strings.TrimSuffix(line.Text, "\r"), "\t"))
}
