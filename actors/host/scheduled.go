package host

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/node/wake"
)

// scheduledCommand is one firing's work on the holder. It outlives the leader that asked for it.
type scheduledCommand struct {
	due  time.Time
	done chan struct{}
	// err is valid after done.
	err error
}

// RunScheduled wakes a host and runs a schedule's command, once no earlier firing of that command
// runs. It returns nil once the firing is over, with whatever result. After an error it may be repeated.
func (r *Registry) RunScheduled(ctx context.Context, c *claim.Claim, call state.ScheduledCall) error {
	for {
		found, underWay := r.commands.LoadOrStore(call.Key(), &scheduledCommand{due: call.Due, done: make(chan struct{})})
		command := found.(*scheduledCommand)
		if !underWay {
			go func() {
				defer close(command.done)
				defer r.commands.Delete(call.Key())
				command.err = r.runOnce(context.WithoutCancel(ctx), c, call)
			}()
		}
		select {
		case <-command.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if command.due.Equal(call.Due) {
			return command.err
		}
	}
}

func (r *Registry) runOnce(ctx context.Context, c *claim.Claim, call state.ScheduledCall) error {
	// The leader's copy of the call may be from before this node began or ended it.
	now, err := r.cfg.Cluster.Sync(ctx)
	if err != nil {
		return err
	}
	owed, isOwed := now.Owed(call)
	if !isOwed || owed.Due.After(call.Due) {
		return nil
	}
	if err := r.wakeAndRun(ctx, c, owed); err != nil {
		return err
	}
	// The leader that asked may be gone, and the next would take a call that stays begun for one that was lost.
	_, _ = r.cfg.Cluster.Propose(ctx, state.EndCall{Call: call}) // if this fails, the leader ends the call
	return nil
}

// wakeAndRun returns an error only if it has not started the command.
func (r *Registry) wakeAndRun(ctx context.Context, c *claim.Claim, call state.ScheduledCall) error {
	ticket, err := r.admitScheduled(ctx, c)
	if err != nil {
		return err
	}
	active := r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	return r.withTicket(ctx, active, ticket, func(run *wake.Run) error {
		host := r.cfg.Launcher.Host(c.Name, c.Incarnation)
		if call.Begun {
			// This needs the wake too, since a new holder has no log before it.
			r.metrics.failedCommands.Inc()
			host.Timeline.Note(commandNote(call, "was begun, and its end is not known; it is not repeated"))
			return nil
		}
		if !run.HasJob(call.Job()) {
			return fault.New(fault.Unavailable, "%s runs a build without that schedule", c.Name)
		}
		if _, err := r.cfg.Cluster.Propose(ctx, state.BeginCall{Call: call, By: c.Holder}); err != nil {
			return err
		}
		host.Log.Note(commandNote(call, "begins"))
		timeout := min(cmp.Or(call.Timeout, r.cfg.MaxBusy), r.cfg.MaxBusy)
		if err := run.RunScheduled(call.Run, call.Due, timeout); err != nil {
			r.metrics.failedCommands.Inc()
			host.Timeline.Note(commandNote(call, "failed, and is not repeated: "+err.Error()))
		} else {
			host.Log.Note(commandNote(call, "succeeded"))
		}
		return nil
	})
}

func commandNote(call state.ScheduledCall, event string) string {
	return fmt.Sprintf("the scheduled command %.120q of %s %s", strings.Join(call.Run, " "), call.Due.UTC().Format(time.RFC3339), event)
}
