package wake

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// commandGrace is how long a scheduled command may take to exit after SIGTERM. Requests may be waiting for its host's stop.
const commandGrace = 5 * time.Second

var errHostStopped = errors.New("the host stopped")

// HasJob reports whether the run's build has a schedule with that job.
func (r *Run) HasJob(job string) bool { return r.config.HasJob(job) }

// RunScheduled runs a schedule's command beside the app, with its output in the host's log. It returns
// once the command and its children are gone and their writes are saved. The error says why the command failed.
func (r *Run) RunScheduled(args []string, due time.Time, timeout time.Duration) error {
	r.tally.reached.Store(true)
	command := r.command(args)
	command.Env = append(command.Env, "TORPOR_SCHEDULE="+due.UTC().Format(time.RFC3339))
	started, err := r.startChild("schedule", command)
	if err != nil {
		return fmt.Errorf("it did not start: %w", err)
	}
	var failed error
	select {
	case <-started.Done():
		if exit := started.Exit(); exit.Code != 0 {
			failed = fmt.Errorf("it ended with %s", exit)
		}
	case <-time.After(timeout):
		failed = fmt.Errorf("it did not finish within %s (its timeout, or --max-busy)", timeout)
	case <-r.alive.Done():
		failed = errHostStopped
	}
	// What the command has left behind would overlap with the next firing.
	grace, cancel := context.WithTimeout(context.Background(), min(commandGrace, r.config.StopTimeout))
	defer cancel()
	if err := started.End(grace); err != nil {
		failed = errors.Join(failed, fmt.Errorf("some of its processes may still run: %w", err))
	}
	started.output.Close()
	err = r.attached.Save(r.alive)
	switch {
	case err == nil || errors.Is(failed, errHostStopped):
		return failed
	case r.alive.Err() != nil:
		err = errHostStopped
	}
	return errors.Join(failed, fmt.Errorf("its writes were not yet saved: %w", err))
}
