package host

import (
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
)

// message is what a host's actor receives.
type message interface{ handle(a *hostActor) }

// nudge only makes the actor look at the replicated state, as every message does.
type nudge struct{}

// requestsWaiting says that requests began to wait at the queue.
type requestsWaiting struct{}

// report carries the outcome of slow work.
type report struct{ event lifecycle.Event }

// alarm is the timer with the given number going off.
type alarm struct {
	number uint64
	turn   lifecycle.Turn
}

type ask struct {
	asked  Request
	answer chan<- lifecycle.Answer
}

// waitingForRoom is the reason of a host whose wake has no slot yet.
const waitingForRoom = "waiting-for-room"

type inspect struct{ answer chan<- inspection }

func (nudge) handle(*hostActor) {}

func (requestsWaiting) handle(a *hostActor) {
	if a.entry.queue.Waiting() > 0 {
		a.feed(lifecycle.RequestsWaiting{})
	}
}

func (m report) handle(a *hostActor) { a.feed(m.event) }

func (m alarm) handle(a *hostActor) {
	if m.number == a.timers {
		busy := a.wake.run != nil && a.wake.run.Busy()
		a.feed(lifecycle.Timer{Of: lifecycle.Of(m.turn), Busy: busy, Quiet: a.entry.queue.Quiet()})
	}
}

func (m ask) handle(a *hostActor) {
	if op := m.asked.Operation; op != 0 && m.asked.Goal == lifecycle.Restart {
		if op == a.operation {
			m.asked.Goal = lifecycle.Wake
		}
		a.operation = op
	}
	a.askers[m.asked.ID] = m
	if m.asked.IfEmpty && a.life.Phase() == lifecycle.Awake && a.wake.build != m.asked.Build {
		if _, held := a.entry.queue.HoldIfIdle(0); !held {
			a.answer(lifecycle.Answer{ID: m.asked.ID, Err: fault.New(fault.Unavailable, "%s has requests in flight", a.entry.ref.Name)})
			return
		}
		// The queue opens again unless the ask has begun a stop.
		defer func() { a.setAdmission(a.life.Admission()) }()
	}
	if m.asked.Goal == lifecycle.Wake || m.asked.Goal == lifecycle.Restart {
		a.entry.queue.Touch()
	}
	a.feed(m.asked.Asked)
}

func (m inspect) handle(a *hostActor) {
	status := inspection{Status: a.life.Status(), InFlight: a.entry.queue.InFlight(), Waiting: a.entry.queue.Waiting()}
	if a.life.Phase() == lifecycle.Awake {
		status.PID, status.serving = a.wake.run.PID(), a.wake.run
		if a.wake.run.Unhealthy() {
			status.Reason = string(lifecycle.Unhealthy)
		}
	} else if a.slot != nil && !isClosed(a.slot.Granted()) {
		status.Reason = waitingForRoom
	}
	select {
	case m.answer <- status:
	default:
	}
}
