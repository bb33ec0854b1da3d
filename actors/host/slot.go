package host

import (
	"time"

	"torpor/actors/internal/supervise"
	"torpor/internal/core/lifecycle"
	"torpor/internal/network/admission"
	"torpor/internal/node/capacity"
	"torpor/internal/node/wake"
)

// A host has a seat in its node's room for as long as it may have processes. It keeps
// the seat through a restart or a swap, unless it stopped in order to give it up.

// crowded is the room asking a host to sleep.
type crowded struct{ turn lifecycle.Turn }

func (m crowded) handle(a *hostActor) {
	if a.life.Phase() != lifecycle.Awake || a.seat == nil {
		return
	}
	a.yielding = true
	a.feed(lifecycle.Crowded{Of: lifecycle.Of(m.turn), Busy: a.wake.run.Busy()})
	if a.life.Phase() == lifecycle.Awake {
		a.yielding = false
		a.seat.Serve(a.tenant)
	}
}

// tenant is a wake as the room sees it.
type tenant struct {
	actor    supervise.Ref[message]
	door     *admission.Queue
	turn     lifecycle.Turn
	run      *wake.Run
	maySleep bool
}

func (t tenant) Yield()        { t.actor.Send(crowded{t.turn}) }
func (t tenant) Memory() int64 { return t.run.Memory() }
func (t tenant) Busy() bool    { return t.run.Busy() }

func (t tenant) Quiet() time.Duration {
	if !t.maySleep {
		return 0
	}
	return t.door.Unused()
}

// askForSeat returns a channel that is closed once the host has one.
func (a *hostActor) askForSeat() <-chan struct{} {
	if a.yielding {
		a.leaveSeat()
	}
	if a.seat == nil {
		var guess int64
		if a.start.Build != nil {
			guess = a.start.Build.Config.Limits.Memory
		}
		a.seat = a.registry.cfg.Capacity.Ask(a.cell.app, guess)
	}
	return a.seat.Granted()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (a *hostActor) leaveSeat() {
	a.seat.Leave()
	a.seat, a.tenant, a.yielding = nil, tenant{}, false
}

// tellRoom keeps the seat in step with the lifecycle.
func (a *hostActor) tellRoom() {
	if a.seat == nil {
		return
	}
	switch a.life.Phase() {
	case lifecycle.Awake:
		if now := (tenant{actor: a.self, door: a.cell.door, turn: a.wake.turn, run: a.wake.run, maySleep: a.life.MaySleep()}); now != a.tenant {
			a.tenant = now
			a.seat.Serve(now)
		}
	case lifecycle.Stopping, lifecycle.Unproven:
		if a.tenant != (tenant{}) {
			a.tenant = tenant{}
			if a.seat.Stopping(a.yielding); a.yielding {
				a.place.Log.Note("going to sleep, to make room for another host")
			}
		}
	case lifecycle.Waking:
	case lifecycle.Asleep, lifecycle.Resting, lifecycle.Working:
		a.leaveSeat()
	}
}

// Usage returns how the node's room stands.
func (d *Registry) Usage() capacity.Usage { return d.cfg.Capacity.Usage() }
