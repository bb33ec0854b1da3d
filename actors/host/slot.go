package host

import (
	"time"

	"torpor/actors/internal/supervise"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/paging"
	"torpor/internal/network/admission"
	"torpor/internal/node/capacity"
	"torpor/internal/node/wake"
)

// A host has a slot in its node's capacity pool for as long as it may have processes. It keeps
// the slot through a restart or a swap, unless it stopped in order to give it up.

// crowded is the pool asking a host to sleep.
type crowded struct{ turn lifecycle.Turn }

func (m crowded) handle(a *hostActor) {
	if a.life.Phase() != lifecycle.Awake || a.slot == nil {
		return
	}
	a.yielding = true
	swapHelps := paging.HasSwap() && !a.registry.cfg.Capacity.ShortOfSlots()
	a.feed(lifecycle.Crowded{Of: lifecycle.Of(m.turn), Busy: a.wake.run.Busy(), SwapHelps: swapHelps})
	if a.life.Phase() == lifecycle.Awake {
		a.yielding = false
		a.slot.Serve(a.occupant)
	}
}

// occupant is a wake as the pool sees it.
type occupant struct {
	actor    supervise.Ref[message]
	queue    *admission.Queue
	turn     lifecycle.Turn
	run      *wake.Run
	maySleep bool
}

func (t occupant) Yield()        { t.actor.Send(crowded{t.turn}) }
func (t occupant) Memory() int64 { return t.run.Memory() }
func (t occupant) Busy() bool    { return t.run.Busy() }

func (t occupant) ProportionalMemory() int64 { return t.run.ProportionalMemory() }
func (t occupant) Abort(message string)      { t.run.Abort(lifecycle.OutOfMemory, message) }

func (t occupant) Quiet() time.Duration {
	// Nothing says when an app has answered a stream's message, so it gets this long.
	const answerTime = 30 * time.Second
	unused := t.queue.Unused()
	mayBeAnswering := t.run.StreamsHibernate() && unused < answerTime && t.queue.InFlight() > 0
	if !t.maySleep || mayBeAnswering {
		return 0
	}
	return unused
}

// askForSlot returns a channel that is closed once the host has a slot.
func (a *hostActor) askForSlot() <-chan struct{} {
	if a.yielding {
		a.leaveSlot()
	}
	if a.slot == nil {
		var guess int64
		if a.start.Build != nil {
			guess = a.claim.Config(a.start.Build.Config).Limits.Memory
		}
		a.slot = a.registry.cfg.Capacity.Ask(a.entry.app, guess)
	}
	return a.slot.Granted()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (a *hostActor) leaveSlot() {
	a.slot.Leave()
	a.slot, a.occupant, a.yielding = nil, occupant{}, false
}

// updateSlot keeps the slot in step with the lifecycle.
func (a *hostActor) updateSlot() {
	if a.slot == nil {
		return
	}
	switch a.life.Phase() {
	case lifecycle.Awake:
		if now := (occupant{actor: a.self, queue: a.entry.queue, turn: a.wake.turn, run: a.wake.run, maySleep: a.life.MaySleep()}); now != a.occupant {
			a.occupant = now
			a.slot.Declare(now.run.MemoryLimit())
			a.slot.Serve(now)
		}
		a.slot.Hibernation(a.life.Hibernation())
	case lifecycle.Stopping, lifecycle.Unproven:
		if a.occupant != (occupant{}) {
			a.occupant = occupant{}
			a.slot.Stopping(a.yielding)
			if a.yielding {
				a.host.Timeline.Note("going to sleep, to make room for another host")
			}
		}
	case lifecycle.Waking:
	case lifecycle.Asleep, lifecycle.Resting, lifecycle.Working:
		a.leaveSlot()
	}
}

// Usage returns how much of the node's capacity is in use.
func (r *Registry) Usage() capacity.Usage { return r.cfg.Capacity.Usage() }
