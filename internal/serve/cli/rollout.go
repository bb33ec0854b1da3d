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

// listedHosts is how many hosts of no particular interest a report shows people.
const listedHosts = 20

func (c *console) rolloutCommand() *cobra.Command {
	return group("rollout", "Follow, pause, retry and roll back an app's rollout",
		c.rolloutStatusCommand(),
		c.change("pause APP", "Keep the build from further hosts", "torpor rollout pause notes",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				rollout, err := node.PauseRollout(ctx, args[0], timeout)
				if err != nil {
					return err
				}
				return c.result(rollout, "Paused. Swaps that have begun finish. Go on with: torpor rollout resume %s", rollout.App)
			}),
		c.change("resume APP", "Let a paused rollout go on", "torpor rollout resume notes",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				rollout, err := node.ResumeRollout(ctx, args[0], timeout)
				if err != nil {
					return err
				}
				return c.result(rollout, "Resumed. Follow it with: torpor rollout status %s", rollout.App)
			}),
		c.holdCommand(), c.releaseCommand(), c.rolloutRetryCommand(), c.rollbackCommand())
}

// stepFlag adds the --host that hold and release need.
func stepFlag(cmd *cobra.Command, host *string) {
	textVar(cmd, host, "host", "the host's `NAME`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *host == "" {
			return Usagef("say which host, with --host")
		}
		return nil
	}
}

func (c *console) holdCommand() *cobra.Command {
	var req wire.HoldStep
	cmd := c.change("hold APP --host NAME [--manual]", "Keep rollouts from one host until it is released", "torpor rollout hold notes --host acme.localhost",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			host, err := node.Hold(ctx, args[0], req, timeout)
			if err != nil {
				return err
			}
			return c.result(host, "%s stays on its build until: torpor rollout release %s --host %[1]s", host.Name, host.App)
		})
	stepFlag(cmd, &req.Host)
	cmd.Flags().BoolVar(&req.Manual, "manual", false, "leave every later rollout for a release of its own too")
	return cmd
}

func (c *console) releaseCommand() *cobra.Command {
	var req wire.ReleaseStep
	var wait client.Wait
	cmd := command("release APP --host NAME [--for-good]", "Let the rollout reach a host that is held", "torpor rollout release notes --host acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Releasing " + req.Host)
			host, err := node.Release(ctx, args[0], req, wait)
			if stop(); err != nil {
				return err
			}
			return c.result(host, "%s is released. It is %s, with build %s.", host.Name, host.State, shortID(host.Build))
		}))
	stepFlag(cmd, &req.Host)
	cmd.Flags().BoolVar(&req.ForGood, "for-good", false, "also end --manual, so that later rollouts need no release")
	return waitFlags(cmd, &wait, wire.DefaultTimeout)
}

func retryFlags(cmd *cobra.Command, req *wire.Retry) *cobra.Command {
	cmd.Flags().Uint64Var(&req.Attempt, "attempt", 0, "retry only if the failure book is at attempt `N`, so that a repeat does nothing")
	textVar(cmd, &req.Build, "build", "the `BUILD` in the failure book, if it is not the newest")
	return cmd
}

func (c *console) rolloutRetryCommand() *cobra.Command {
	var req wire.Retry
	var wait client.Wait
	cmd := command("retry APP", "Take a build out of the failure book, and roll it out again", "torpor rollout retry notes\ntorpor rollout retry notes --attempt 1",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			retried, err := node.RetryRollout(ctx, args[0], req, wait.Timeout)
			if err != nil {
				return err
			}
			if !retried.Started {
				return c.result(retried.Rollout, "Nothing was done: the failure book is not at that attempt. See: torpor rollout status %s", retried.Rollout.App)
			}
			return c.followRollout(ctx, node, retried.Rollout, "", wait)
		}))
	return waitFlags(retryFlags(cmd, &req), &wait, noTimeout)
}

func (c *console) rolloutStatusCommand() *cobra.Command {
	var all bool
	cmd := command("status APP", "Show which build each host has, and the failure book", "torpor rollout status notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			report, err := node.Report(ctx, args[0])
			if err != nil {
				return err
			}
			return c.result(report, "%s", describeReport(report, all))
		}))
	cmd.Flags().BoolVar(&all, "all", false, "list every host, and not only the first few of those that need no attention")
	return cmd
}

func describeReport(report wire.Report, all bool) string {
	r, state := report.Rollout, report.Rollout.State
	if r.Paused {
		state += ", paused"
	}
	if r.State == wire.RolloutFailed {
		state += failureOf(r.Host, r.Reason, r.Message)
	}
	text := details([][2]string{
		{"App", r.App}, {"Build", r.Build}, {"Config", r.Config}, {"State", state}, {"Canary", r.Canary}, {"Started", timestamp(r.StartedAt)},
		{"Hosts", fmt.Sprintf("%d passed, %d settling, %d running, %d queued, %d not yet tried", r.Swapped, report.Settling, report.Running, report.Queued, report.Untried)},
	})
	rows, plain := [][]string{{"HOST", "INSTALLED", "SERVING", "GOOD", "STATUS"}}, 0
	for _, h := range report.Hosts {
		if h.Attempt == "" && h.HeldBy == "" && h.ConfigError == "" && h.Hold == "" && !h.Beta && !all {
			if plain++; plain > listedHosts {
				continue
			}
		}
		rows = append(rows, []string{h.Name, shortID(h.Installed), shortID(h.Serving), shortID(h.Good), describeAttempt(h)})
	}
	if len(report.Hosts) > 0 {
		text += "\n\n" + table(rows)
	}
	if plain > listedHosts {
		text += fmt.Sprintf("\nand %d more; see them with --all", plain-listedHosts)
	}
	if len(report.Book) > 0 {
		rows = [][]string{{"FAILED BUILD", "HOST", "SWAP", "REASON", "ATTEMPT", "WHEN", "HELD DOWN"}}
		for _, e := range report.Book {
			rows = append(rows, []string{shortID(e.Build), e.Host, e.Swap, e.Reason, strconv.FormatUint(e.Attempt, 10), timestamp(e.FailedAt), strconv.FormatBool(e.HeldDown)})
		}
		text += "\n\n" + table(rows)
	}
	return text
}

func describeAttempt(h wire.HostReport) string {
	text := "asleep"
	switch {
	case h.Attempt != "":
		text = h.Attempt
	case h.Transient:
		text = "in between"
	case h.Awake:
		text = "awake"
	case h.Untried:
		text = "not yet tried"
	}
	add := func(applies bool, more string) {
		if applies {
			text += ", " + more
		}
	}
	add(h.Reason != "", h.Reason)
	add(h.HeldBy != "", "held to "+shortID(h.HeldBy))
	add(h.Pinned, "pinned")
	add(h.Beta, "in the beta")
	add(h.Hold == "held", "step held")
	add(h.Hold == "manual", "manual release")
	add(h.ConfigPending, "config "+cmp.Or(h.ConfigError, "pending"))
	return text
}

func (c *console) hostPinCommand() *cobra.Command {
	var wait client.Wait
	return waitFlags(command("pin NAME BUILD", "Keep a host on one of its app's builds", "torpor host pin acme.localhost 3f9a1c",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Pinning " + args[0])
			host, err := node.Pin(ctx, args[0], args[1], wait)
			if stop(); err != nil {
				return err
			}
			return c.result(host, "%s is pinned to build %s.", host.Name, shortID(host.Pinned))
		})), &wait, wire.DefaultTimeout)
}

func (c *console) hostRetryCommand() *cobra.Command {
	var req wire.Retry
	retry := func(node *client.Client, ctx context.Context, name string, wait client.Wait) (wire.Host, error) { //nolint:revive // it stands for a method
		return node.RetryHost(ctx, name, req, wait)
	}
	return retryFlags(c.hostVerb("retry", "Retrying", "Let one host try a build that is in the failure book", retry, wire.DefaultTimeout), &req)
}
