package host

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/claim"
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
	case lifecycle.Work:
		a.work(effect)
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

// spec describes a run of a build, from the state that the plan came from.
func (a *hostActor) spec(id string) launch.Spec {
	c, err := a.applied.Find(a.cell.ref)
	build, built := a.applied.Build(id)
	if err != nil || !built {
		return launch.Spec{}
	}
	cfg, self, env := a.directory.cfg, a.life.Plan().Holder, a.applied.Env(c)
	return launch.Spec{
		Serial: c.Serial, Build: id, Config: build.Config,
		Prepare: func(ctx context.Context) ([]claim.Variable, error) {
			for i, v := range env {
				if !v.Secret {
					continue
				}
				plain, err := cfg.Key.Open(claim.SecretPurpose(c.App, v.Name), []byte(v.Value))
				if err != nil {
					return nil, fmt.Errorf("open the secret %s: %w", v.Name, err)
				}
				env[i].Value = string(plain)
			}
			return env, cfg.Steward.Fetch(ctx, id)
		},
		Passed: func(ctx context.Context) error {
			if c.Good == id {
				return nil
			}
			_, err := cfg.Cluster.Propose(ctx, state.MarkGood{Host: state.RefOf(c), By: self, Build: id})
			return err
		},
	}
}

func (a *hostActor) work(effect lifecycle.Work) {
	self := a.self
	a.wake = wake{turn: effect.Turn, build: effect.Build, chore: true}
	a.wake.run = a.place.Work(a.spec(effect.Build), a.askers[effect.Chore].asked.chore, func(err error) {
		self.Send(report{lifecycle.Worked{Of: lifecycle.Of(effect.Turn), Err: err}})
	})
}

func (a *hostActor) launch(effect lifecycle.Launch) {
	self, turn := a.self, lifecycle.Of(effect.Turn)
	a.wake = wake{turn: effect.Turn, build: effect.Build, began: time.Now()}
	a.wake.run = a.place.Start(a.spec(effect.Build), launch.Reports{
		Ready: func() { self.Send(report{lifecycle.Ready{Of: turn}}) },
		Failed: func(failure lifecycle.Failure) {
			a.observeFailure(failure)
			self.Send(report{lifecycle.Failed{Of: turn, Failure: failure}})
		},
	})
}

func (a *hostActor) halt(effect lifecycle.Halt) {
	if a.wake.run == nil || a.wake.turn != effect.Turn {
		a.wake = wake{turn: effect.Turn, run: a.place.Earlier(a.spec(a.life.Plan().Build))}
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
	case a.askers[answer.ID].answer <- answer:
	default: // answered before a panic
	}
	delete(a.askers, answer.ID)
}
