// Package schedules makes the calls of apps' [[schedule]] tables, from the leader. It has one
// clock for all hosts. Raft records how far each firing has come, and each call that is still owed.
package schedules

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/cluster"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

const (
	// Each beat, a firing reaches hostsPerBeat more hosts for each worker.
	beat         = 250 * time.Millisecond
	hostsPerBeat = 5
	// Firings wait while maxFresh calls for each worker are under way and younger than fresh.
	maxFresh = 200
	fresh    = time.Minute
	// A call that fails is repeated at growing intervals, until it is a day late.
	firstRetry, slowestRetry = time.Second, time.Minute
	giveUpAfter              = 24 * time.Hour
)

type caller struct {
	cluster *cluster.Node
	hosts   *router.Router
	log     *slog.Logger
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *router.Router, log *slog.Logger) func() {
	ref := supervise.SpawnWorker(ctx, supervisor, "schedules", caller{cluster: node, hosts: hosts, log: log}.due)
	return func() { ref.Send(supervise.Nudge) }
}

func (c caller) due() (jobs []supervise.Job) {
	now := c.cluster.State()
	for range now.Timetables() {
		jobs = append(jobs, supervise.Job{Key: "fire schedules", Do: c.fireSchedules})
		break
	}
	for call := range now.ScheduledCalls() {
		jobs = append(jobs, supervise.Job{Key: "call " + call.Key(), Do: func(ctx context.Context) error { return c.deliver(ctx, call) }})
	}
	return jobs
}

// fireSchedules fires schedules for as long as there are any.
func (c caller) fireSchedules(ctx context.Context) error {
	var clock state.Clock
	for {
		fires, some := clock.Due(c.cluster.State(), failpoint.Now(), callBudget(c.cluster.State()))
		for _, fire := range fires {
			if err := commit.UnlessMoot(ctx, c.cluster, fire); err != nil {
				return err
			}
		}
		if err := wait.Sleep(ctx, beat); err != nil || !some {
			return err
		}
	}
}

// callBudget returns how many more hosts may be called in this beat.
func callBudget(s *state.State) int {
	workers, calls, now := 0, 0, failpoint.Now()
	for node := range s.Nodes() {
		if s.Eligible(node) {
			workers++
		}
	}
	for call := range s.ScheduledCalls() {
		if now.Sub(call.QueuedAt) < fresh {
			calls++
		}
	}
	workers = max(workers, 1)
	return max(min(workers*hostsPerBeat, workers*maxFresh-calls), 0)
}

// deliver repeats a call until the app has answered or the command has ended, the host no longer takes the call, or the call is too late.
func (c caller) deliver(ctx context.Context, call state.ScheduledCall) error {
	attempt := func() (owed bool, err error) {
		now := c.cluster.State()
		// The firings that come while a host cannot answer become one call, of the latest.
		latest, owed := now.Owed(call)
		if !owed {
			return false, nil
		}
		call = latest
		return true, c.post(ctx, now, call)
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstRetry, Multiplier: 2, MaxInterval: slowestRetry}
	owed, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil || !owed {
		return err
	}
	return commit.Do(ctx, c.cluster, state.EndCall{Call: call})
}

// post makes a call once. It returns an error only if the call should be repeated.
func (c caller) post(ctx context.Context, now *state.State, call state.ScheduledCall) error {
	claimed, err := now.Find(call.Host)
	takesCall := err == nil && now.Answers(claimed, call.Job())
	if !takesCall {
		return nil
	}
	err = c.hosts.Post(ctx, call)
	switch {
	case err == nil:
		failpoint.Pause(ctx, "schedule-called", call.Host.Name)
	case failpoint.Now().Sub(call.QueuedAt) > giveUpAfter:
		c.log.Warn("a scheduled call is given up", "host", call.Host.Name, "path", call.Path, "run", call.Run, "error", err)
	default:
		return err
	}
	return nil
}
