package host

import (
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
)

// publish shows the wake that serves to those who must not wait for the actor.
func (a *hostActor) publish() {
	if shown := a.cell.awake.Load(); a.life.Phase() != lifecycle.Awake {
		a.cell.awake.Store(nil)
	} else if shown == nil || *shown != a.wake {
		a.cell.awake.Store(new(a.wake))
	}
}

// observe notes a change of phase in the logs.
func (a *hostActor) observe() {
	before, phase := a.shown, string(a.life.Phase())
	if phase == before {
		return
	}
	a.shown = phase
	log := a.registry.cfg.Log
	switch {
	case a.life.Phase() == lifecycle.Awake:
		took := time.Since(a.wake.began)
		a.registry.metrics.woke(a.wake.run.Provenance(), took)
		a.registry.memo.woke(a.cell, took)
		log.Info("host awake", "host", a.cell.ref.Name, "build", a.wake.build, "seconds", took.Seconds())
		a.place.Log.Note(fmt.Sprintf("awake on build %.12s after %s", a.wake.build, took.Round(100*time.Microsecond)))
	case a.life.Phase() == lifecycle.Unproven:
		log.Error("a host's stop is not proven", "host", a.cell.ref.Name, "error", a.life.Doubt())
		a.place.Log.Note("the stop is not proven: " + a.life.Doubt())
	case before == string(lifecycle.Stopping) && !a.wake.chore, before == string(lifecycle.Unproven):
		log.Info("host stopped", "host", a.cell.ref.Name)
		a.place.Log.Note("stopped")
	}
}

// observeFailure keeps the app's output out of the node's log, since it may hold secrets.
func (a *hostActor) observeFailure(failure lifecycle.Failure) {
	a.registry.metrics.failures.WithLabelValues(string(failure.Reason)).Inc()
	a.registry.cfg.Log.Warn("host failed", "host", a.cell.ref.Name, "reason", failure.Reason)
	a.place.Log.Note(failure.Message)
	a.registry.memo.suspect(a.cell.ref)
}
