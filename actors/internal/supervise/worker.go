package supervise

import (
	"context"
	"time"

	"torpor/internal/machine/wait"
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
	// scan is set on the signal that a Worker sends itself, to start the jobs that are due.
	scan bool
}

// Nudge asks a Worker to start the jobs that are due.
var Nudge = Signal{}

// Worker is an actor that keeps running the jobs that the replicated state
// calls for. It remembers nothing that it cannot read there again, so it
// resumes after a panic, a restart or a change of leader alike.
type Worker struct {
	ctx     context.Context
	due     func() []Job
	self    Ref[Signal]
	running map[string]bool
	// scanQueued is set while a scan signal is in the mailbox.
	scanQueued bool
}

// SpawnWorker starts a Worker that stops, with its jobs, when ctx ends.
func SpawnWorker(ctx context.Context, s *Supervisor, name string, due func() []Job) Ref[Signal] {
	ref := Spawn(s, name, &Worker{ctx: ctx, due: due, running: map[string]bool{}})
	context.AfterFunc(ctx, ref.Stop)
	return ref
}

// Started implements Behavior.
func (w *Worker) Started(self Ref[Signal]) {
	w.self, w.scanQueued = self, false
	w.Receive(Nudge)
}

// Receive implements Behavior. The scan queues behind the signals in the mailbox, so that one scan serves them all.
func (w *Worker) Receive(signal Signal) {
	delete(w.running, signal.done)
	if !signal.scan {
		if !w.scanQueued {
			w.scanQueued = true
			w.self.Send(Signal{scan: true})
		}
		return
	}
	w.scanQueued = false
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
func Rest(ctx context.Context) error { return wait.Sleep(ctx, retryAfter) }
