package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) logsCommand() *cobra.Command {
	var query wire.LogQuery
	var app string
	cmd := command("logs NAME", "Print a host's log, or those of all of an app's hosts, and wake none",
		"torpor logs acme.localhost -f --tail 20\ntorpor logs --app notes -f --tail 20",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) (err error) {
			missing := wire.MissingNodes{}
			if app == "" {
				err = node.Logs(ctx, args[0], query, c.printLogLine)
			} else {
				err = node.AppLogs(ctx, app, query, func(line wire.AppLogLine) error {
					missing.Note(line)
					return c.printAppLogLine(line)
				})
			}
			// An interrupt is the ordinary way to stop following.
			if query.Follow && errors.Is(ctx.Err(), context.Canceled) {
				err = nil
			}
			return cmp.Or(err, missing.Err())
		}))
	oneHost := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case app == "" && len(args) == 0:
			return errors.New("torpor logs needs NAME or --app APP")
		case app == "":
			return oneHost(cmd, args)
		case len(args) > 0:
			return errors.New("give either a host's NAME or --app, not both")
		}
		return nil
	}
	cmd.Flags().StringVar(&app, "app", "", "print the logs of all hosts of this `APP`, in place of NAME's")
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "keep printing new lines")
	countVar(cmd, &query.Tail, "tail", 0, "start `N` lines from the end (0: all that are kept)")
	return cmd
}

func (c *console) printLogLine(line wire.LogLine) error {
	if c.json {
		return c.printJSONLine(line)
	}
	return c.printf("%s %-7s %s", line.Time.Local().Format(millisecondTime), line.Source, logText(line.Text))
}

func (c *console) printAppLogLine(line wire.AppLogLine) error {
	if c.json {
		return c.printJSONLine(line)
	}
	return c.printf("%s %s %-7s %s", line.Time.Local().Format(millisecondTime), cmp.Or(line.Host, "-"), line.Source, logText(line.Text))
}

// logText keeps an app's text on its own line.
func logText(text string) string { return visible(strings.TrimSuffix(text, "\r"), "\t") }
