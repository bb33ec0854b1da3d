package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// longSoak is the longest remaining soak that "beta start" waits through.
const longSoak = time.Minute

func (c *console) betaCommand() *cobra.Command {
	pause := func(use, short, done string, call func(*client.Client, context.Context, string, time.Duration) (wire.Beta, error)) *cobra.Command {
		return c.change(use+" APP", short, "torpor beta "+use+" notes", func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			b, err := call(node, ctx, args[0], timeout)
			if err != nil {
				return err
			}
			return c.result(b, "%s %s", done, b.App)
		})
	}
	return group("beta", "Try a build on chosen hosts, then promote or cancel it",
		c.betaStartCommand(),
		command("status APP", "Show how far an app's beta has come", "torpor beta status notes",
			c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
				b, err := node.Beta(ctx, args[0])
				if err != nil {
					return err
				}
				return c.result(b, "%s", describeBeta(b))
			})),
		pause("pause", "Keep the build from further hosts, and halt the soak", "Paused. Swaps that have begun finish. Go on with: torpor beta resume", (*client.Client).PauseBeta),
		pause("resume", "Let a paused beta go on", "Resumed. Follow it with: torpor beta status", (*client.Client).ResumeBeta),
		c.betaPromoteCommand(), c.betaCancelCommand())
}

func (c *console) betaStartCommand() *cobra.Command {
	var req wire.NewBeta
	var soak time.Duration
	var wait client.Wait
	cmd := command("start DIR --hosts A,B [--soak TIME] [--test COMMAND]", "Upload a folder, and swap chosen hosts to it once they are empty",
		"torpor beta start ./notes --hosts acme.localhost,globex.localhost\ntorpor beta start ./notes --hosts acme.localhost --soak 1d --test './selftest'",
		func(ctx context.Context, args []string) error {
			req.Hosts = trimmed(req.Hosts)
			if len(req.Hosts) == 0 {
				return Usagef("say which hosts try the build, with --hosts")
			}
			return c.withBuild(ctx, args[0], config.Overrides{}, func(node *client.Client, app, build string) error {
				req.Build = build
				if soak > 0 {
					req.Soak = soak.String()
				}
				b, err := node.StartBeta(ctx, app, req, wait.Timeout)
				if err != nil {
					return err
				}
				return c.followBeta(ctx, node, b, wait)
			})
		})
	cmd.Flags().StringSliceVar(&req.Hosts, "hosts", nil, "the `NAMES` of the hosts that try the build")
	cmd.Flags().Var((*durationFlag)(&soak), "soak", "how long they must serve it without a failure before it may be promoted")
	textVar(cmd, &req.Test, "test", "a shell `COMMAND` that must then pass on each host, in the build's folder")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) followBeta(ctx context.Context, node *client.Client, b wire.Beta, wait client.Wait) error {
	if wait.Detach {
		return c.result(b, "Started a beta of %s, build %s. Follow it with: torpor beta status %[1]s", b.App, shortID(b.Build))
	}
	app, id := b.App, b.ID
	stop := c.watch(ctx, "Starting the beta of "+app, func(ctx context.Context) string {
		if current, err := node.Beta(ctx, app); err == nil {
			return describeBetaProgress(current)
		}
		return ""
	})
	err := pollUntilDone(ctx, "beta", app, wait.Timeout, func(ctx context.Context) (bool, error) {
		current, err := node.Beta(ctx, app)
		if err != nil {
			return false, err
		}
		b = current
		if b.ID != id || b.State == wire.BetaCancelled {
			return false, fault.New(fault.Conflict, "this beta was cancelled or replaced before its result was known; see: torpor beta status %s", app)
		}
		return b.State != wire.BetaRunning || b.Plan.SoakEnds != nil && time.Until(*b.Plan.SoakEnds) > longSoak, nil
	})
	stop()
	switch {
	case err != nil:
		return err
	case b.State == wire.BetaFailed:
		return fault.New(fault.DeployFailed, "the beta of %s, build %s, failed%s\nhosts that passed keep the build until: torpor beta cancel %[1]s",
			app, shortID(b.Build), failureOf(b.Host, b.Reason, b.Message))
	case b.State == wire.BetaRunning:
		return c.result(b, "Build %s serves on the beta's hosts, and soaks until %s. Follow it with: torpor beta status %s", shortID(b.Build), timestamp(*b.Plan.SoakEnds), app)
	}
	return c.result(b, "Build %s has passed on the beta's hosts. Roll it out with: torpor beta promote %s", shortID(b.Build), app)
}

func describeBetaProgress(b wire.Beta) string {
	waiting := slices.IndexFunc(b.Hosts, func(h wire.BetaHost) bool { return h.State != "serving" && h.State != "left" })
	switch {
	case b.Paused:
		return "Paused; go on with: torpor beta resume " + b.App
	case waiting >= 0:
		return b.Hosts[waiting].Name + ": " + b.Hosts[waiting].State
	case b.Plan.SoakEnds != nil && time.Until(*b.Plan.SoakEnds) > 0:
		return "Soaking until " + timestamp(*b.Plan.SoakEnds)
	}
	return "Testing"
}

func describeBeta(b wire.Beta) string {
	state, plan := b.State, b.Plan.State
	if b.Paused {
		state += ", paused"
	}
	if b.Plan.SoakSeconds > 0 {
		plan += fmt.Sprintf(", a soak of %s", time.Duration(b.Plan.SoakSeconds*float64(time.Second)))
	}
	if b.Plan.SoakEnds != nil {
		plan += " until " + timestamp(*b.Plan.SoakEnds)
	}
	rows := [][]string{{"HOST", "STATE", "OPERATION"}}
	for _, h := range b.Hosts {
		if h.Held {
			h.State += ", held to the build"
		}
		rows = append(rows, []string{h.Name, h.State, h.Operation})
	}
	text := details([][2]string{{"App", b.App}, {"Build", b.Build}, {"State", state}, {"Plan", plan}, {"Test", b.Plan.Test}, {"Started", timestamp(b.StartedAt)}})
	text += "\n\n" + table(rows)
	if b.Reason != "" {
		text += "\n\n" + indent("It failed"+failureOf(b.Host, b.Reason, b.Message))
	}
	return text
}

func (c *console) betaPromoteCommand() *cobra.Command {
	var wait client.Wait
	return waitFlags(command("promote APP", "Roll a beta's build out to all hosts", "torpor beta promote notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			rollout, err := node.PromoteBeta(ctx, args[0], wait.Timeout)
			if err != nil {
				return err
			}
			return c.followRollout(ctx, node, rollout, "", wait)
		})), &wait, noTimeout)
}

func (c *console) betaCancelCommand() *cobra.Command {
	var req wire.CancelBeta
	var wait client.Wait
	cmd := command("cancel APP [--with-data | --keep-data]", "Take a beta's hosts back to the build that they had", "torpor beta cancel notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Cancelling the beta of " + args[0])
			b, err := node.CancelBeta(ctx, args[0], req, wait)
			stop()
			if err != nil {
				return err
			}
			var bound []string
			for _, h := range b.Hosts {
				if h.Held && !wait.Detach {
					bound = append(bound, h.Name)
				}
			}
			if len(bound) > 0 {
				return stillBoundError("cancelled the beta of "+b.App, bound, req.Data)
			}
			return c.result(b, "Cancelled the beta of %s, build %s.", b.App, shortID(b.Build))
		}))
	return waitFlags(dataFlags(cmd, &req.Data), &wait, noTimeout)
}
