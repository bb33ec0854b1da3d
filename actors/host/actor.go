package host

import (
	"time"

	"torpor/actors/internal/supervise"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/node/capacity"
	"torpor/internal/node/wake"
)

// hostActor owns one host's wake, fence and stop lifecycle.
type hostActor struct {
	registry *Registry
	entry    *entry
	host     *wake.Host
	self     supervise.Ref[message]

	resumed bool
	life    lifecycle.Host
	// claim, which is nil once the host is gone, and its app's build are from the state that the current
	// plan was read from. To keep all of that state would keep every claim that has been replaced since.
	claim    *claim.Claim
	appBuild buildid.ID
	// start is what that plan starts.
	start state.Start
	// operation is the last restart that was carried out, so that a new leader's repeat does nothing.
	operation uint64
	askers    map[lifecycle.AskID]ask
	// handling is the message in hand, which a panic leaves set.
	handling message

	// beside is the wake that overlaps the current one.
	wake, beside attempt
	timer        *time.Timer
	timers       uint64
	observed     observed
	counted      counted
	// pause is set while the wake is frozen. thawCause is the request that ended the latest freeze, if one did.
	pause     *wake.Pause
	thawCause string

	slot     *capacity.Slot
	occupant occupant
	// yielding is set from when the host is asked for its slot until it has declined, or left it.
	yielding bool
}

func newActor(r *Registry, e *entry) *hostActor {
	return &hostActor{
		registry: r, entry: e, host: r.cfg.Launcher.Host(e.ref.Name, e.ref.Incarnation),
		askers: map[lifecycle.AskID]ask{},
	}
}

func (a *hostActor) Started(self supervise.Ref[message]) {
	a.self = self
	if a.resumed {
		a.recover()
		return
	}
	life, effects := lifecycle.Resume(a.entry.ref.Name, a.entry.ref.Incarnation, a.host.Record(), a.readPlan(), time.Now())
	a.resumed = true
	a.advance(life, effects)
}

// recover follows a panic. The lifecycle changes in one assignment, so it is
// whole; it adopts the app if that still serves, and otherwise proves it gone.
func (a *hostActor) recover() {
	lost := a.handling
	a.handling = nil
	a.feed(lifecycle.Restarted{Alive: a.wake.run != nil && a.wake.run.Serving()})
	switch lost := lost.(type) {
	case ask:
		if !a.life.Waits(lost.asked.ID) {
			a.askers[lost.asked.ID] = lost
		}
	case inspect:
		a.self.Send(lost)
	}
	for id := range a.askers {
		if !a.life.Waits(id) {
			a.answer(lifecycle.Answer{ID: id, Err: fault.New(fault.Unavailable, "the actor of %s restarted; try again", a.entry.ref.Name)})
		}
	}
	a.self.Send(requestsWaiting{})
}

func (a *hostActor) Receive(m message) {
	a.handling = m
	if failpoint.Once("actor-panic", a.entry.ref.Name) {
		panic("a failpoint asked for a panic")
	}
	// Reading the plan first means that no step acts on less than its sender had seen applied.
	if plan := a.readPlan(); plan != a.life.Plan() {
		a.feed(lifecycle.Replanned{Plan: plan})
	}
	m.handle(a)
	a.handling = nil
	if a.life.CanRetire() && a.registry.retire(a.entry) {
		a.stopTimer()
		a.self.Stop()
	}
}

func (a *hostActor) readPlan() lifecycle.Plan {
	now := a.registry.cfg.Cluster.State()
	c, err := now.Find(a.entry.ref)
	a.claim = c
	if err != nil {
		a.start = state.Start{}
		return lifecycle.Plan{Denial: lifecycle.Deleting}
	}
	app, _ := now.App(c.App)
	a.start, a.appBuild = a.registry.start(now, c), app.Build
	return a.registry.planFor(now, c, a.start)
}

func (a *hostActor) feed(event lifecycle.Event) { a.advance(a.life.Step(event, time.Now())) }

func (a *hostActor) advance(life lifecycle.Host, effects []lifecycle.Effect) {
	a.life = life
	var followUp lifecycle.Event
	for _, effect := range effects {
		if event := a.perform(effect); event != nil {
			followUp = event
		}
	}
	a.observe()
	a.count()
	a.publish()
	a.updateSlot()
	if followUp != nil {
		a.feed(followUp)
	}
}
