package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) buildCommand() *cobra.Command {
	var wait client.Wait
	erase := command("erase APP BUILD", "Erase a build that nothing uses from the stores and all nodes", "torpor build erase notes 3f2a9c",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			return c.eraseBuild(ctx, node, args[0], args[1], wait)
		}))
	return group("build", "List and erase an app's builds",
		command("list APP", "List an app's builds, oldest first", "torpor build list notes", c.withNode(c.listBuilds)),
		waitFlags(erase, &wait, noTimeout))
}

func (c *console) listBuilds(ctx context.Context, node *client.Client, args []string) error {
	app, err := node.App(ctx, args[0])
	if err != nil {
		return err
	}
	return c.result(app.Builds, "%s", buildTable(app))
}

func buildTable(app wire.App) string {
	rows := [][]string{{"BUILD", "FILES", "SIZE", "DEPLOYED", "USE", "LABEL", "IMAGE"}}
	for _, b := range app.Builds {
		deployed := ""
		if b.DeployedAt != nil {
			deployed = timestamp(*b.DeployedAt)
		}
		use := map[string]string{app.Previous: "previous", app.Build: "current"}[b.ID]
		rows = append(rows, []string{shortID(b.ID), strconv.Itoa(b.Files), size(b.Bytes), deployed, use, b.Label, b.Image})
	}
	return table(rows)
}

func (c *console) eraseBuild(ctx context.Context, node *client.Client, app, build string, wait client.Wait) error {
	stop := c.busy("Erasing build " + build)
	erased, err := node.EraseBuild(ctx, app, build, wait.Timeout)
	stop()
	if err != nil {
		return err
	}
	if len(erased.NodesDown) > 0 {
		c.warn([]string{"these nodes are down, and remove their copies within an hour of their return: " + strings.Join(erased.NodesDown, ", ")})
	}
	return c.result(erased, "Erased build %s of %s.", shortID(erased.Build), erased.App)
}
