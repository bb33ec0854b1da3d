package host

import (
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/timeline"
)

// publish shows the wake that serves to those who must not wait for the actor.
func (a *hostActor) publish() {
	_, hibernated := a.life.Hibernation()
	a.entry.hibernated.Store(hibernated)
	if shown := a.entry.awake.Load(); a.life.Phase() != lifecycle.Awake {
		a.entry.awake.Store(nil)
	} else if shown == nil || *shown != a.wake {
		a.entry.awake.Store(new(a.wake))
	}
}

// observed is how a host stood after a step.
type observed struct {
	phase      lifecycle.Phase
	hibernated bool
	// task is set if the phase was that of a task. The step that ends a stop may begin the next attempt.
	task bool
}

// observe records what a step has changed. It follows the step's effects, so no request waits for it.
func (a *hostActor) observe() {
	before, now := a.observed, observed{phase: a.life.Phase(), task: a.wake.task}
	_, now.hibernated = a.life.Hibernation()
	a.observed = now
	log, record := a.registry.cfg.Log, a.host.Timeline.Record
	switch {
	case now.hibernated && !before.hibernated:
		record(timeline.Event{Kind: timeline.Hibernate, Text: a.wake.run.HibernationNote()})
	case before.hibernated && !now.hibernated && now.phase == lifecycle.Awake:
		record(timeline.Event{Kind: timeline.Thaw, Text: "awake again" + wokenBy(a.thawCause), Request: a.thawCause})
	case now.phase == before.phase:
	case now.phase == lifecycle.Awake:
		a.observeWake()
	case now.phase == lifecycle.Unproven:
		log.Error("a host's stop is not proven", "host", a.entry.ref.Name, "error", a.life.Doubt())
		record(timeline.Event{Kind: timeline.Failure, Text: "the stop is not proven: " + a.life.Doubt()})
	case before.phase == lifecycle.Stopping && !before.task, before.phase == lifecycle.Unproven:
		log.Info("host stopped", "host", a.entry.ref.Name)
		record(timeline.Event{Kind: timeline.Stop, Text: "stopped"})
	}
}

func (a *hostActor) observeWake() {
	took := time.Since(a.wake.began)
	a.registry.metrics.woke(a.wake.run.Provenance(), took)
	a.registry.recent.woke(a.entry, took)
	a.registry.cfg.Log.Info("host awake", "host", a.entry.ref.Name, "build", a.wake.build, "seconds", took.Seconds())
	text := fmt.Sprintf("awake on build %.12s after %s%s", a.wake.build, took.Round(100*time.Microsecond), wokenBy(a.wake.cause))
	a.host.Timeline.Record(timeline.Event{Kind: timeline.Wake, Text: text, Build: a.wake.build, Took: took, Request: a.wake.cause})
}

func wokenBy(request string) string {
	if request == "" {
		return ""
	}
	return ", woken by " + request
}
