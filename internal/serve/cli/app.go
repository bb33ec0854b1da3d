package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) appCommand() *cobra.Command {
	return group("app", "List, show and delete apps",
		command("list", "List apps", "torpor app list", c.withNode(c.listApps)),
		command("show APP", "Show an app, its builds and its latest rollout", "torpor app show notes", c.withNode(c.showApp)),
		c.change("delete APP", "Delete an app that has no hosts", "torpor app delete notes", c.deleteApp))
}

func (c *console) listApps(ctx context.Context, node *client.Client, _ []string) error {
	apps, err := node.Apps(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "BUILD", "HOSTS", "ROLLOUT"}}
	for _, app := range apps {
		rollout := ""
		if app.Rollout != nil {
			rollout = app.Rollout.State
		}
		if app.Problem != "" {
			rollout += " (" + app.Problem + ")"
		}
		rows = append(rows, []string{app.Name, shortID(app.Build), strconv.Itoa(app.Hosts), rollout})
	}
	if len(apps) == 0 && !c.json {
		c.notef("No apps yet. Deploy one with: torpor deploy DIR")
	}
	return c.result(apps, "%s", table(rows))
}

func (c *console) showApp(ctx context.Context, node *client.Client, args []string) error {
	app, err := node.App(ctx, args[0])
	if err != nil {
		return err
	}
	text := details([][2]string{
		{"Name", app.Name}, {"Account", app.Account}, {"Build", app.Build},
		{"Hosts", strconv.Itoa(app.Hosts)}, {"Created", timestamp(app.CreatedAt)},
		{"Problem", cmp.Or(describeHalt(app.Halt), app.Problem)},
	})
	if len(app.Builds) > 0 {
		text += "\n\n" + buildTable(app)
	}
	if r := app.Rollout; r != nil {
		text += fmt.Sprintf("\n\nLatest rollout: build %s, started %s, %s", shortID(r.Build), timestamp(r.StartedAt), r.State)
		if r.State == wire.RolloutFailed {
			text += indent(failureOf(r.Host, r.Reason, r.Message))
		}
	}
	return c.result(app, "%s", text+describeAdvice(app.Advice))
}

func (c *console) deleteApp(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	if err := node.DeleteApp(ctx, args[0], timeout); err != nil {
		return err
	}
	return c.result(deletion{Name: args[0], Deleted: true}, "Deleted app %s.", args[0])
}
