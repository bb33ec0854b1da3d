package supervise

import (
	"context"
	"time"
)

// retryAfter is the pause before a job that failed is tried again.
const retryAfter = time.Second

// Job is slow work that an actor runs beside its mailbox.
type Job struct {
	// Key names the job. Two with the same key never run at once.
	Key string
	Do  func(context.Context) error
}

// Signal is a message to a Worker.
type Signal struct {
	// done is the key of the job that has ended, or empty for a plain nudge.
	done string
	// look is set on the signal that a Worker sends itself.
	look bool
}

// Nudge asks a Worker to look at what is due.
var Nudge = Signal{}

// Worker is an actor that keeps running the jobs that the replicated state
// calls for. It remembers nothing that it cannot read there again, so it
// resumes after a panic, a restart or a change of leader alike.
type Worker struct {
	ctx     context.Context
	due     func() []Job
	self    Ref[Signal]
	running map[string]bool
	// looking is set while a look is in the mailbox.
	looking bool
}

// SpawnWorker starts a Worker that stops, with its jobs, when ctx ends.
func SpawnWorker(ctx context.Context, s *Supervisor, name string, due func() []Job) Ref[Signal] {
	ref := Spawn(s, name, &Worker{ctx: ctx, due: due, running: map[string]bool{}})
	context.AfterFunc(ctx, ref.Stop)
	return ref
}

// Started implements Behavior.
func (w *Worker) Started(self Ref[Signal]) {
	w.self, w.looking = self, false
	w.Receive(Nudge)
}

// Receive implements Behavior. It puts its look behind the signals that wait, so that they all share one.
func (w *Worker) Receive(signal Signal) {
	if delete(w.running, signal.done); !signal.look {
		if !w.looking {
			w.looking = true
			w.self.Send(Signal{look: true})
		}
		return
	}
	w.looking = false
	for _, job := range w.due() {
		if !w.running[job.Key] {
			w.running[job.Key] = true
			go w.run(job, w.self)
		}
	}
}

func (w *Worker) run(job Job, self Ref[Signal]) {
	if err := job.Do(w.ctx); err != nil && w.ctx.Err() == nil {
		self.supervisor.meter.failedJobs.Inc()
		self.supervisor.log.Warn("a step failed and will be tried again", "step", job.Key, "error", err)
		_ = Rest(w.ctx) // an actor that has stopped drops the signal
	}
	self.Send(Signal{done: job.Key})
}

// Rest is the pause of a job that has done what it can for now.
func Rest(ctx context.Context) error { return Sleep(ctx, retryAfter) }

// Sleep waits for a span, or returns the error of ctx.
func Sleep(ctx context.Context, span time.Duration) error {
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
