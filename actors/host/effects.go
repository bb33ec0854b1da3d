package host

import (
	"context"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/door"
	"torpor/internal/system/launch"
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
	case lifecycle.Halt:
		a.halt(effect)
	case lifecycle.SetTimer:
		a.stopTimer()
		self, due := a.self, alarm{number: a.timers, turn: effect.Turn}
		a.timer = time.AfterFunc(effect.After, func() { self.Send(due) })
	case lifecycle.HoldIfQuiet:
		if remaining, held := a.cell.door.HoldIfQuiet(effect.For); !held {
			return lifecycle.StillActive{Of: lifecycle.Of(effect.Turn), Remaining: remaining}
		}
		return lifecycle.WentQuiet{Of: lifecycle.Of(effect.Turn)}
	case lifecycle.Answer:
		a.answer(effect)
	}
	return nil
}

func (a *hostActor) setDoor(admission lifecycle.Admission) {
	switch admission.Mode {
	case lifecycle.Admit:
		a.cell.door.Open(door.Target{Build: a.wake.build, Transport: a.wake.run.Transport()})
	case lifecycle.Hold:
		a.cell.door.Hold()
	case lifecycle.Refuse:
		a.cell.door.Refuse(*refusalOf(admission))
	}
}

func (a *hostActor) launch(effect lifecycle.Launch) {
	// The plan came from this state, so both are in it.
	c, _ := a.applied.Claim(a.cell.ref.Name)
	build, _ := a.applied.Build(effect.Build)
	cfg, self, turn := a.directory.cfg, a.self, lifecycle.Of(effect.Turn)
	spec := launch.Spec{
		Serial: c.Serial, Build: build.ID, Config: build.Config, HasData: c.Good != "",
		Passed: func(ctx context.Context) error {
			if c.Good == build.ID {
				return nil
			}
			_, err := cfg.Cluster.Propose(ctx, state.MarkGood{Host: state.RefOf(c), By: cfg.Self, Build: build.ID})
			return err
		},
	}
	a.wake = wake{turn: effect.Turn, build: build.ID, began: time.Now()}
	a.wake.run = a.place.Start(spec, launch.Reports{
		Ready: func() { self.Send(report{lifecycle.Ready{Of: turn}}) },
		Failed: func(failure lifecycle.Failure) {
			a.observeFailure(failure)
			self.Send(report{lifecycle.Failed{Of: turn, Failure: failure}})
		},
	})
}

func (a *hostActor) halt(effect lifecycle.Halt) {
	if a.wake.run == nil || a.wake.turn != effect.Turn {
		a.wake = wake{turn: effect.Turn, run: a.place.Earlier()}
	}
	self, run := a.self, a.wake.run
	go func() {
		halted := lifecycle.Halted{Of: lifecycle.Of(effect.Turn)}
		var err error
		halted.Proof, err = run.Stop(func(ctx context.Context) { a.cell.door.Drain(ctx, streamGrace) }, effect.Health)
		if err != nil {
			halted.Doubt = err.Error()
		}
		self.Send(report{halted})
	}()
}

func (a *hostActor) stopTimer() {
	a.timers++
	if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *hostActor) answer(answer lifecycle.Answer) {
	select {
	case a.askers[answer.ID] <- answer:
	default: // answered before a panic
	}
	delete(a.askers, answer.ID)
}
