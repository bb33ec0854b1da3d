package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// deployment is what the deploy command was asked for.
type deployment struct {
	dir       string
	overrides config.Overrides
	request   wire.Deploy
	dryRun    bool
	wait      client.Wait
}

func (c *console) deployCommand() *cobra.Command {
	var d deployment
	cmd := command("deploy [DIR]", "Upload a folder with a torpor.toml, or a container image, and roll it out",
		"torpor deploy ./notes --host acme.localhost\ntorpor deploy ./notes --label 'fix the search'\n"+
			"torpor deploy --image registry.example/team/wiki:1.4 --app wiki --host acme.localhost\ntorpor deploy --build 3f2a9c",
		func(ctx context.Context, _ []string) error { return c.deploy(ctx, d) })
	cmd.Args = func(_ *cobra.Command, args []string) error { return d.takeArgs(args) }
	textVar(cmd, &d.request.Host, "host", "try the build on host `NAME` first, and create that host if it is new")
	textVar(cmd, &d.overrides.Image, "image", "run in the image `REF`: a registry's reference, docker-archive:FILE or oci:DIR")
	textVar(cmd, &d.overrides.Name, "app", "the app's `NAME`, in place of that in torpor.toml")
	cmd.Flags().Var(portFlag(&d.overrides.Port), "port", "the `PORT` on which the app serves HTTP, in place of that in torpor.toml or the image")
	textVar(cmd, &d.request.Label, "label", "a `TEXT` by which to know the build")
	textVar(cmd, &d.request.Build, "build", "roll out an earlier build, by its `ID` or the start of it, and upload nothing")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "list what the build would have and what is left out, and change nothing")
	return waitFlags(cmd, &d.wait, noTimeout)
}

func portFlag(port *int) parsedFlag {
	return parsedFlag{func(text string) error {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil || n == 0 {
			return errors.New("it must be a port from 1 to 65535")
		}
		*port = int(n)
		return nil
	}}
}

func (d *deployment) takeArgs(args []string) error {
	if len(args) > 1 {
		return errors.New("unexpected argument " + strconv.Quote(args[1]))
	}
	if len(args) == 1 {
		d.dir = args[0]
	}
	earlier, uploads := d.request.Build != "", len(args) == 1 || d.overrides.Image != ""
	switch {
	case earlier && (uploads || d.overrides.Port != 0 || d.dryRun):
		return errors.New("--build rolls out a build as it is, so it takes no DIR, --image, --port or --dry-run")
	case !earlier && !uploads, len(args) == 1 && d.dir == "":
		return errors.New("torpor deploy needs DIR, or --image REF, or --build ID")
	case !earlier && d.dir == "" && d.overrides.Name == "":
		return errors.New("--image with no DIR needs --app NAME")
	case len([]rune(d.request.Label)) > wire.MaxLabel:
		return errors.New("--label takes at most " + strconv.Itoa(wire.MaxLabel) + " characters")
	}
	return nil
}

func (c *console) deploy(ctx context.Context, d deployment) (err error) {
	if d.request.Host != "" {
		d.request.Host, err = names.Host(d.request.Host)
		if err != nil {
			return err
		}
	}
	rollOut := func(node *client.Client, app, build string) error {
		d.request.Build = build
		rollout, err := node.Deploy(ctx, app, d.request, d.wait.Timeout)
		if err != nil {
			return err
		}
		return c.followRollout(ctx, node, rollout, d.request.Host, d.wait)
	}
	switch {
	case d.dryRun:
		return c.previewBuild(ctx, d.dir, d.overrides)
	case d.request.Build == "":
		return c.withBuild(ctx, d.dir, d.overrides, rollOut)
	}
	return c.withNode(func(ctx context.Context, node *client.Client, _ []string) (err error) {
		app := d.overrides.Name
		if app == "" {
			app, err = appWithBuild(ctx, node, d.request.Build)
		}
		if err != nil {
			return err
		}
		return rollOut(node, app, d.request.Build)
	})(ctx, nil)
}

// appWithBuild returns the one app that has a build whose id starts with prefix.
func appWithBuild(ctx context.Context, node *client.Client, prefix string) (string, error) {
	apps, err := node.Apps(ctx)
	if err != nil {
		return "", err
	}
	var found []string
	for _, app := range apps {
		if slices.ContainsFunc(app.Builds, func(b wire.Build) bool { return strings.HasPrefix(b.ID, prefix) }) {
			found = append(found, app.Name)
		}
	}
	switch len(found) {
	case 0:
		return "", fault.New(fault.NotFound, "no app has a build %.80q; see: torpor build list APP", prefix)
	case 1:
		return found[0], nil
	}
	return "", fault.New(fault.Invalid, "builds of %s start with %q; give more of the id, or --app", strings.Join(found, " and "), prefix)
}
