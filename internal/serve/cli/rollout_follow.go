package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/core/fault"
	"torpor/internal/machine/wait"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

const (
	firstPoll   = 5 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
)

// pollUntilDone polls until check reports that an app's rollout or beta has come far
// enough. Polling survives a restart of the node, because rollouts and betas do.
func pollUntilDone(ctx context.Context, what, app string, timeout time.Duration, check func(context.Context) (done bool, err error)) error {
	if timeout != noTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	outage, answered := "", time.Now()
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPoll, Multiplier: 1.5, MaxInterval: slowestPoll}
	for {
		err := wait.Sleep(ctx, pauses.NextBackOff())
		if errors.Is(err, context.Canceled) {
			return fault.New(fault.Cancelled, "interrupted, but the %s continues; see: torpor %[1]s status %s", what, app)
		}
		if err != nil {
			return fault.New(fault.Timeout, "the %s had not ended after %s, and continues; see: torpor %[1]s status %[3]s%s", what, timeout, app, outage)
		}
		done, err := check(ctx)
		switch code := fault.CodeOf(err); {
		case err != nil && ctx.Err() != nil:
		case code == fault.Unavailable || code == fault.NoQuorum || code == fault.Timeout:
			outage = "\n" + err.Error()
			if time.Since(answered) > wire.DefaultTimeout {
				return err
			}
		case err != nil || done:
			return err
		default:
			outage, answered = "", time.Now()
		}
	}
}

func awaitRollout(ctx context.Context, node *client.Client, app string, rollout wire.Rollout, timeout time.Duration) (wire.Rollout, error) {
	ended := func() bool { return rollout.State == wire.RolloutDone || rollout.State == wire.RolloutFailed }
	if ended() {
		return rollout, nil
	}
	err := pollUntilDone(ctx, "rollout", app, timeout, func(ctx context.Context) (bool, error) {
		switch current, err := node.App(ctx, app); {
		case err != nil:
			return false, err
		case current.Rollout != nil && current.Rollout.ID == rollout.ID+"+":
			// This rollout is done, and a second one now applies variables that were set meanwhile.
			rollout.State = wire.RolloutDone
		case current.Rollout == nil || current.Rollout.ID != rollout.ID:
			return false, fault.New(fault.Conflict, "this rollout was replaced by another, or rolled back, before its result was known; see: torpor rollout status %s", app)
		default:
			rollout = *current.Rollout
		}
		return ended(), nil
	})
	return rollout, err
}

// failureOf continues a sentence that ends in "failed".
func failureOf(host, reason, message string) string {
	text := ""
	if host != "" {
		text += " on " + host
	}
	if reason != "" {
		text += " (" + reason + ")"
	}
	return strings.TrimRight(text+"\n"+message, "\n")
}

// blameOf continues a sentence that ends in "failed", if variables are to blame.
func blameOf(variables []string) string {
	if len(variables) == 0 {
		return ""
	}
	return ", and the variables are to blame (" + firstFew(variables) + ")"
}

func firstFew(names []string) string {
	text := strings.Join(names[:min(len(names), listedHosts)], ", ")
	if len(names) > listedHosts {
		text += ", …"
	}
	return text
}

// followRollout succeeds only once a rollout's build has passed on every host that is awake, but for those whose failure it tolerates.
func (c *console) followRollout(ctx context.Context, node *client.Client, rollout wire.Rollout, host string, how client.Wait) (err error) {
	app := rollout.App
	c.warn(rollout.Warnings)
	if how.Detach {
		return c.result(rollout, "Rolling out %s, build %s. Follow it with: torpor rollout status %s", app, shortID(rollout.Build), app)
	}
	stop := c.watch(ctx, "Rolling out "+app, func(ctx context.Context) string {
		if current, err := node.App(ctx, app); err == nil && current.Rollout != nil {
			return describeProgress(*current.Rollout)
		}
		return ""
	})
	rollout, err = awaitRollout(ctx, node, app, rollout, how.Timeout)
	stop()
	switch {
	case err != nil:
		return err
	case rollout.State == wire.RolloutFailed:
		return fault.New(fault.DeployFailed, "build %s of %s failed%s%s%s", shortID(rollout.Build), app, blameOf(rollout.Variables),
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
	if failed := rollout.FailedHosts; len(failed) > 0 {
		outcome += " It failed on " + count(len(failed), "host")
		// Hosts whose own limits are to blame come on top of those that are tolerated.
		if len(failed) <= rollout.Tolerate {
			outcome += fmt.Sprintf(", of %d tolerated", rollout.Tolerate)
		}
		outcome += fmt.Sprintf(": %s; see: torpor rollout status %s", firstFew(failed), app)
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
