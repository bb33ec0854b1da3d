package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

const undoTimeout = time.Minute

// undoDeploy removes the host and the app that a failed deploy made, and
// returns lines that say what became of them, who else is affected, and what to do.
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
	// The next deploy needs the variables that were set for this one.
	unused := current.Build == "" && current.Hosts == 0 && current.Variables == 0
	isLatest := current.Rollout != nil && current.Rollout.ID == r.ID
	if err == nil && unused && isLatest {
		err = node.DeleteApp(ctx, app, undoTimeout)
	}
	if fault.CodeOf(err) == fault.Forbidden {
		report += fmt.Sprintf("\nthe app %s remains, because this token may not delete it; deploy again, or with an admin token: torpor app delete %s", app, app)
	} else if err != nil && fault.CodeOf(err) != fault.NotFound {
		report += fmt.Sprintf("\nthe app %s may remain: %v", app, err)
	}
	if logsOf != "" {
		report += "\nsee: torpor logs " + logsOf
	}
	if advice := current.Advice; advice != nil && isLatest && !unused {
		advice.Steps = slices.DeleteFunc(advice.Steps, func(step wire.NextStep) bool { return step.Action == wire.StepLogs })
		report += describeAdvice(advice)
	}
	return report
}
