package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

func (c *console) deployCommand() *cobra.Command {
	var host string
	var wait client.Wait
	cmd := command("deploy DIR", "Upload a folder with a torpor.toml, and roll it out",
		"torpor deploy ./notes --host acme.localhost\ntorpor deploy ./notes",
		func(ctx context.Context, args []string) error { return c.deploy(ctx, args[0], host, wait) })
	textVar(cmd, &host, "host", "try the build on host `NAME` first, and create that host if it is new")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) deploy(ctx context.Context, dir, host string, wait client.Wait) error {
	var err error
	if host != "" {
		host, err = names.Host(host)
		if err != nil {
			return err
		}
	}
	return c.withBuild(ctx, dir, func(node *client.Client, app, build string) error {
		rollout, err := node.Deploy(ctx, app, wire.Deploy{Build: build, Host: host}, wait.Timeout)
		if err != nil {
			return err
		}
		return c.followRollout(ctx, node, rollout, host, wait)
	})
}

// withBuild uploads a folder, and then runs use.
func (c *console) withBuild(ctx context.Context, dir string, use func(node *client.Client, app, build string) error) error {
	stop := c.busy("Reading " + dir)
	source, err := build.Scan(dir)
	stop()
	if err != nil {
		return err
	}
	node, err := c.connect()
	if err != nil {
		return err
	}
	defer node.Close()
	if err := c.upload(ctx, node, source); err != nil {
		return err
	}
	return use(node, names.ShortApp(source.Config.Name), source.ID)
}

// upload sends the build unless the node has it.
func (c *console) upload(ctx context.Context, node *client.Client, source *build.Source) error {
	if _, err := node.Build(ctx, source.ID); fault.CodeOf(err) != fault.NotFound {
		return err
	}
	update, stop := c.transfer("Uploading", source.Bytes)
	defer stop()
	return pipe(func(w io.Writer) error { return source.WriteArchive(w, update) }, func(archive io.Reader) error {
		_, err := node.PutBuild(ctx, source.ID, archive)
		return err
	})
}
