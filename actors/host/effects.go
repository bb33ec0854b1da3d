package host

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/node/wake"
)

// streamGrace is how long a stop waits for WebSockets and event streams. They
// seldom end by themselves, and other requests are held meanwhile.
const streamGrace = 250 * time.Millisecond

// perform carries out an effect without blocking, and returns the event that
// follows from it at once, if there is one.
func (a *hostActor) perform(effect lifecycle.Effect) lifecycle.Event {
	switch effect := effect.(type) {
	case lifecycle.Admission:
		a.setDoor(effect)
	case lifecycle.Launch:
		a.launch(effect)
	case lifecycle.Work:
		a.work(effect)
	case lifecycle.Overlap:
		a.overlap(effect)
	case lifecycle.Switch:
		a.switchOver()
	case lifecycle.Halt:
		a.endFreeze()
		a.halt(effect)
	case lifecycle.SetTimer:
		a.stopTimer()
		self, due := a.self, alarm{number: a.timers, turn: effect.Turn}
		a.timer = time.AfterFunc(effect.After, func() { self.Send(due) })
	case lifecycle.HoldIfQuiet:
		if remaining, held := a.cell.door.HoldIfQuiet(effect.For); !held {
			return lifecycle.StillActive{Of: lifecycle.Of(effect.Turn), Remaining: remaining}
		}
		if effect.Freeze {
			return lifecycle.Dozed{Of: lifecycle.Of(effect.Turn)}
		}
		return lifecycle.WentQuiet{Of: lifecycle.Of(effect.Turn)}
	case lifecycle.Freeze:
		a.thaw = a.wake.run.Freeze()
	case lifecycle.Thaw:
		if a.thaw != nil {
			a.registry.metrics.timeThaw(a.thaw())
			a.thaw = nil
		}
	case lifecycle.Answer:
		a.answer(effect)
	}
	return nil
}

func (a *hostActor) setDoor(decision lifecycle.Admission) {
	switch decision.Mode {
	case lifecycle.Admit:
		a.cell.door.Open(a.wake.target())
	case lifecycle.Hold:
		a.cell.door.Hold()
	case lifecycle.Refuse:
		a.cell.door.Refuse(*RefusalOf(decision))
	}
}

func (a *hostActor) work(effect lifecycle.Work) {
	self := a.self
	a.wake = attempt{turn: effect.Turn, build: effect.Build, chore: true}
	a.wake.run = a.place.Work(a.spec(nil), a.askers[effect.Task].asked.chore, func(err error) {
		self.Send(report{lifecycle.Worked{Of: lifecycle.Of(effect.Turn), Err: err}})
	})
}

func (a *hostActor) launch(effect lifecycle.Launch) {
	a.wake = a.newWake(effect.Turn, false)
	spec := a.spec(a.wake.trial)
	// A wake gives up a little before its requests do, so that their refusal names the limit.
	spec.SlotGranted, spec.SlotTimeout = a.askForSeat(), a.registry.cfg.Limiter.Limits().Hold*9/10
	a.wake.run = a.place.Start(spec, a.reports(effect.Turn, lifecycle.Ready{Of: lifecycle.Of(effect.Turn)}))
}

func (a *hostActor) reports(turn lifecycle.Turn, ready lifecycle.Event) wake.Reports {
	self := a.self
	return wake.Reports{
		Ready: func() { self.Send(report{ready}) },
		Failed: func(failure lifecycle.Failure) {
			a.observeFailure(failure)
			self.Send(report{lifecycle.Failed{Of: lifecycle.Of(turn), Failure: failure}})
		},
	}
}

func (a *hostActor) overlap(effect lifecycle.Overlap) {
	self, turn := a.self, lifecycle.Of(effect.Turn)
	a.beside = a.newWake(effect.Turn, true)
	trial := a.beside.trial
	a.beside.run = a.wake.run.Beside(a.spec(trial), a.reports(effect.Turn, lifecycle.Overlapped{Of: turn}), func(run *wake.Run, failure lifecycle.Failure) {
		a.observeFailure(failure)
		trial.fail(run, failure)
		self.Send(report{lifecycle.Overlapped{Of: turn, Failure: failure}})
	})
}

func (a *hostActor) switchOver() {
	old := a.wake
	a.wake, a.beside = a.beside, attempt{}
	a.registry.baselines.note(a.cell, old)
	drain := a.cell.door.Reroute(a.wake.target())
	a.wake.run.TakeOver(old.run, func(ctx context.Context) { drain(ctx, streamGrace) })
	a.place.Log.Note(fmt.Sprintf("switched to build %.12s", a.wake.build))
}

func (a *hostActor) halt(effect lifecycle.Halt) {
	if a.wake.run == nil || a.wake.turn != effect.Turn {
		a.wake = attempt{turn: effect.Turn, run: a.place.Earlier(a.spec(nil))}
	}
	self, run, trial := a.self, a.wake.run, a.wake.trial
	a.registry.baselines.note(a.cell, a.wake)
	go func() {
		halted := lifecycle.Halted{Of: lifecycle.Of(effect.Turn)}
		var err error
		halted.Proof, err = run.Stop(func(ctx context.Context) { a.cell.door.Drain(ctx, streamGrace) }, effect.Health)
		if err != nil {
			halted.Doubt = err.Error()
		} else {
			// Before the report, so that the next wake follows what the verdict has left.
			trial.fail(run, effect.Cause)
		}
		self.Send(report{halted})
	}()
}

func (a *hostActor) endFreeze() {
	if a.thaw != nil {
		a.thaw()
		a.thaw = nil
	}
}

func (a *hostActor) stopTimer() {
	a.timers++
	if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *hostActor) answer(answer lifecycle.Answer) {
	select {
	case a.askers[answer.ID].answer <- answer:
	default: // answered before a panic
	}
	delete(a.askers, answer.ID)
}
