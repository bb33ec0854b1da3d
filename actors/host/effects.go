package host

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/timeline"
)

// streamGrace is how long a stop waits for WebSockets and event streams. They
// seldom end by themselves, and other requests are held meanwhile.
const streamGrace = 250 * time.Millisecond

// perform carries out an effect without blocking, and returns the event that
// follows from it at once, if there is one.
func (a *hostActor) perform(effect lifecycle.Effect) lifecycle.Event {
	switch effect := effect.(type) {
	case lifecycle.Admission:
		a.setAdmission(effect)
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
	case lifecycle.HoldIfIdle:
		if remaining, held := a.entry.queue.HoldIfIdle(effect.For); !held {
			return lifecycle.StillActive{Of: lifecycle.Of(effect.Turn), Remaining: remaining}
		}
		return effect.Then
	case lifecycle.Freeze:
		a.pause = a.wake.run.Freeze()
	case lifecycle.Hibernate:
		a.pause.Hibernate(effect)
	case lifecycle.Thaw:
		// Once admission has opened, the request that is the cause no longer waits.
		a.thawCause = a.wakeCause()
		if a.pause != nil {
			a.registry.metrics.timeThaw(a.pause.Thaw())
			a.pause = nil
		}
	case lifecycle.Answer:
		a.answer(effect)
	}
	return nil
}

func (a *hostActor) setAdmission(decision lifecycle.Admission) {
	switch decision.Mode {
	case lifecycle.Admit:
		a.entry.queue.Open(a.wake.target())
	case lifecycle.Hold:
		a.entry.queue.Hold()
	case lifecycle.Refuse:
		a.entry.queue.Refuse(*RefusalOf(decision))
	}
}

func (a *hostActor) work(effect lifecycle.Work) {
	a.wake = attempt{turn: effect.Turn, build: effect.Build, task: true}
	a.wake.run = a.host.Work(a.spec(effect.Turn), a.askers[effect.Task].asked.task, a.reporter())
}

func (a *hostActor) launch(effect lifecycle.Launch) {
	a.wake = a.newWake(effect.Turn)
	spec := a.spec(effect.Turn)
	// A wake gives up a little before its requests do, so that their refusal names the limit.
	spec.SlotGranted, spec.SlotTimeout = a.askForSlot(), a.registry.cfg.Limiter.Limits().Hold*9/10
	spec.AfterDiskFull = a.life.AfterDiskFull()
	a.wake.run = a.host.Start(spec, a.reporter())
}

func (a *hostActor) overlap(effect lifecycle.Overlap) {
	a.beside = a.newWake(effect.Turn)
	a.beside.run = a.wake.run.Beside(a.spec(effect.Turn))
}

func (a *hostActor) switchOver() {
	old := a.wake
	a.wake, a.beside = a.beside, attempt{}
	drain := a.entry.queue.Reroute(a.wake.target())
	a.wake.run.TakeOver(old.run, func(ctx context.Context) { drain(ctx, streamGrace) })
	a.host.Timeline.Record(timeline.Event{Kind: timeline.Swap, Text: fmt.Sprintf("switched to build %.12s", a.wake.build), Build: a.wake.build})
}

func (a *hostActor) halt(effect lifecycle.Halt) {
	if a.wake.run == nil || a.wake.turn != effect.Turn {
		a.wake = attempt{turn: effect.Turn, run: a.host.Earlier(a.spec(effect.Turn), a.reporter())}
	}
	a.wake.run.Halt(effect, func(ctx context.Context) { a.entry.queue.Drain(ctx, streamGrace) })
}

func (a *hostActor) endFreeze() {
	if a.pause != nil {
		a.pause.Thaw()
		a.pause = nil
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
