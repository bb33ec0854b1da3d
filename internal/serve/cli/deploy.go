package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
	"torpor/internal/system/build"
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
		if host, err = names.Host(host); err != nil {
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

// followRollout succeeds only once a rollout's build has passed on every host that is awake.
func (c *console) followRollout(ctx context.Context, node *client.Client, rollout wire.Rollout, host string, wait client.Wait) (err error) {
	app := rollout.App
	c.warn(rollout.Warnings)
	if wait.Detach {
		return c.result(rollout, "Rolling out %s, build %s. Follow it with: torpor rollout status %s", app, shortID(rollout.Build), app)
	}
	stop := c.watch(ctx, "Rolling out "+app, func(ctx context.Context) string {
		if current, err := node.App(ctx, app); err == nil && current.Rollout != nil {
			return describeProgress(*current.Rollout)
		}
		return ""
	})
	rollout, err = awaitRollout(ctx, node, app, rollout, wait.Timeout)
	stop()
	switch {
	case err != nil:
		return err
	case rollout.State == wire.RolloutFailed:
		return fault.New(fault.DeployFailed, "build %s of %s failed%s%s", shortID(rollout.Build), app,
			failureOf(rollout.Host, rollout.Reason, rollout.Message), undoDeploy(ctx, node, app, host, rollout))
	case c.json:
		return c.printJSON(rollout)
	}
	outcome := "It passed on " + count(rollout.Swapped, "host") + "."
	if rollout.Skipped > 0 {
		outcome += fmt.Sprintf(" %s could not try it; see: torpor rollout status %s", count(rollout.Skipped, "host"), app)
	} else if rollout.Swapped == 0 {
		outcome = fmt.Sprintf("No host has run it yet. Create one with: torpor host create NAME --app %s", app)
	}
	if rollout.Parked > 0 {
		outcome += fmt.Sprintf(" It has yet to reach %s, held or in a beta; see: torpor op list", count(rollout.Parked, "host"))
	}
	if host != "" {
		outcome += openHint(ctx, node, host)
	}
	return c.printf("Deployed %s, build %s.\n%s", app, shortID(rollout.Build), outcome)
}

func describeProgress(r wire.Rollout) string {
	switch {
	case r.Paused:
		return "Paused; go on with: torpor rollout resume " + r.App
	case r.Canary != "" && r.Parked == r.Queued && r.Running+r.Settling == 0:
		return "Every host that could try the build is held or in a beta; see: torpor op list"
	case r.Canary != "" && r.Settling > 0:
		return "Observing the canary, " + r.Canary
	case r.Canary != "":
		return "Starting the canary, " + r.Canary
	}
	return fmt.Sprintf("Rolling out %s: %d passed, %d settling, %d swapping, %d queued", r.App, r.Swapped, r.Settling, r.Running, r.Queued)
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
