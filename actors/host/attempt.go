package host

import (
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
	"torpor/internal/network/admission"
	"torpor/internal/node/wake"
)

// attempt is the slow side of one turn: a wake, or a task.
type attempt struct {
	turn  lifecycle.Turn
	run   *wake.Run
	build buildid.Start
	began time.Time
	task  bool
	// cause is the request that the wake is for, if any.
	cause string
}

func (w attempt) target() admission.Target {
	return admission.Target{
		Build: w.build.Build.Content(), Transport: w.run.Transport(), Host: w.run.HostName(), Port: w.run.Port(), StreamsDoze: w.run.StreamsHibernate(),
	}
}

func (a *hostActor) newWake(turn lifecycle.Turn) attempt {
	return attempt{turn: turn, build: a.start.ID(), began: time.Now(), cause: a.wakeCause()}
}

// spec describes a run of what the plan starts, from the state that the plan came from.
func (a *hostActor) spec(turn lifecycle.Turn) wake.Spec {
	return wake.Spec{Turn: turn, Claim: a.claim, Holder: a.life.Plan().Holder, Start: a.start, AppBuild: a.appBuild}
}

// reporter returns the function by which a run's events reach the mailbox.
func (a *hostActor) reporter() wake.Report {
	self := a.self
	return func(event lifecycle.Event) {
		if isFailure(event) {
			a.registry.recent.suspect(a.entry.ref)
		}
		self.Send(report{event})
	}
}

func isFailure(event lifecycle.Event) bool {
	switch event := event.(type) {
	case lifecycle.Failed:
		return true
	case lifecycle.Overlapped:
		return event.Failure.Reason != ""
	}
	return false
}
