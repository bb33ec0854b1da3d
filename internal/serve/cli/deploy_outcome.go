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

// awaitEnd polls until look reports that an app's rollout or beta has come far
// enough. It outlasts a restart of the node, because they do.
func awaitEnd(ctx context.Context, what, app string, timeout time.Duration, look func(context.Context) (over bool, err error)) error {
	if timeout != noTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	outage, answered := "", time.Now()
	for pause := firstPoll; ; pause = min(pause*3/2, slowestPoll) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return fault.New(fault.Cancelled, "interrupted, but the %s goes on; see: torpor %[1]s status %s", what, app)
			}
			return fault.New(fault.Timeout, "the %s had not ended after %s, and goes on; see: torpor %[1]s status %[3]s%s", what, timeout, app, outage)
		}
		over, err := look(ctx)
		switch code := fault.CodeOf(err); {
		case err != nil && ctx.Err() != nil:
		case code == fault.Unavailable || code == fault.NoQuorum || code == fault.Timeout:
			if outage = "\n" + err.Error(); time.Since(answered) > wire.DefaultTimeout {
				return err
			}
		case err != nil || over:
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
	err := awaitEnd(ctx, "rollout", app, timeout, func(ctx context.Context) (bool, error) {
		switch current, err := node.App(ctx, app); {
		case err != nil:
			return false, err
		case current.Rollout != nil && current.Rollout.ID == rollout.ID+"+":
			// It is done, and variables that were set meanwhile are following it.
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
