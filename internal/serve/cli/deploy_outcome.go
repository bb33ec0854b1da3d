package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

const (
	firstPoll   = 5 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
	undoTimeout = time.Minute
)

// awaitRollout polls until the rollout has ended. It outlasts a restart of the
// node, because the rollout does.
func awaitRollout(ctx context.Context, node *client.Client, app string, rollout wire.Rollout, timeout time.Duration) (wire.Rollout, error) {
	if timeout != noTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	outage, answered := "", time.Now()
	for pause := firstPoll; rollout.State != wire.RolloutDone && rollout.State != wire.RolloutFailed; pause = min(pause*3/2, slowestPoll) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return rollout, fault.New(fault.Cancelled, "interrupted, but the rollout goes on; see: torpor rollout status %s", app)
			}
			return rollout, fault.New(fault.Timeout, "the rollout had not ended after %s, and goes on; see: torpor rollout status %s%s", timeout, app, outage)
		}
		current, err := node.App(ctx, app)
		switch code := fault.CodeOf(err); {
		case err != nil && ctx.Err() != nil:
		case code == fault.Unavailable || code == fault.NoQuorum || code == fault.Timeout:
			if outage = "\n" + err.Error(); time.Since(answered) > wire.DefaultTimeout {
				return rollout, err
			}
		case err != nil:
			return rollout, err
		case current.Rollout != nil && current.Rollout.ID == rollout.ID+"+":
			// It is done, and variables that were set meanwhile are following it.
			rollout.State = wire.RolloutDone
		case current.Rollout == nil || current.Rollout.ID != rollout.ID:
			return rollout, fault.New(fault.Conflict, "this rollout was replaced by another, or rolled back, before its result was known; see: torpor rollout status %s", app)
		default:
			rollout, outage, answered = *current.Rollout, "", time.Now()
		}
	}
	return rollout, nil
}

// rolloutFailure continues a sentence that ends in "failed".
func rolloutFailure(r wire.Rollout) string {
	text := ""
	if r.Host != "" {
		text += " on " + r.Host
	}
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	return strings.TrimRight(text+"\n"+r.Message, "\n")
}

// undoDeploy removes the host and the app that a failed deploy made, and
// returns lines that say what became of them.
func undoDeploy(ctx context.Context, node *client.Client, app, host string, r wire.Rollout) (report string) {
	logsOf := r.Host
	if r.NewHost != "" {
		host = cmp.Or(host, r.Host)
		// IfUnused keeps a host that a client has reached, and so may have written to.
		err := node.DeleteHost(ctx, host, wire.DeleteHost{Incarnation: r.NewHost, IfUnused: true, Purge: true}, client.Wait{Timeout: undoTimeout})
		if fault.CodeOf(err) == fault.Forbidden {
			report += fmt.Sprintf("\nthe new host %s remains, because this token may not delete it; deploy again, or with an admin token: torpor host delete %s", host, host)
		} else if err != nil && fault.CodeOf(err) != fault.NotFound {
			report += fmt.Sprintf("\nthe new host %s remains: %v", host, err)
		} else {
			report += fmt.Sprintf("\nthe new host %s was removed again", host)
			if logsOf == host {
				logsOf = ""
			}
		}
	}
	// An app with a later rollout belongs to that deploy now.
	current, err := node.App(ctx, app)
	if err == nil && current.Build == "" && current.Hosts == 0 && current.Rollout != nil && current.Rollout.ID == r.ID {
		err = node.DeleteApp(ctx, app, undoTimeout)
	}
	if fault.CodeOf(err) == fault.Forbidden {
		report += fmt.Sprintf("\nthe app %s remains, because this token may not delete it; deploy again, or with an admin token: torpor app delete %s", app, app)
	} else if err != nil && fault.CodeOf(err) != fault.NotFound {
		report += fmt.Sprintf("\nthe app %s may remain: %v", app, err)
	}
	if h, err := node.Host(ctx, logsOf); logsOf != "" && err == nil && h.HeldBy != "" {
		report += fmt.Sprintf("\n%s is held to this build, which has changed its schema; see: torpor rollout rollback %s --dry-run", logsOf, app)
	}
	if logsOf != "" {
		report += "\nsee: torpor logs " + logsOf
	}
	return report
}
