package host

import (
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
)

// publish shows the wake that serves to those who must not wait for the actor.
func (a *hostActor) publish() {
	_, a.wasHibernated = a.life.Hibernation()
	a.entry.hibernated.Store(a.wasHibernated)
	if shown := a.entry.awake.Load(); a.life.Phase() != lifecycle.Awake {
		a.entry.awake.Store(nil)
	} else if shown == nil || *shown != a.wake {
		a.entry.awake.Store(new(a.wake))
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
		a.registry.recent.woke(a.entry, took)
		log.Info("host awake", "host", a.entry.ref.Name, "build", a.wake.build, "seconds", took.Seconds())
		a.host.Log.Note(fmt.Sprintf("awake on build %.12s after %s%s", a.wake.build, took.Round(100*time.Microsecond), a.wake.cause))
	case a.life.Phase() == lifecycle.Unproven:
		log.Error("a host's stop is not proven", "host", a.entry.ref.Name, "error", a.life.Doubt())
		a.host.Log.Note("the stop is not proven: " + a.life.Doubt())
	case before == string(lifecycle.Stopping) && !a.wake.task, before == string(lifecycle.Unproven):
		log.Info("host stopped", "host", a.entry.ref.Name)
		a.host.Log.Note("stopped")
	}
}
