package state

import (
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

// keepsBack reports whether a rollout hold, or a beta, keeps one of the app's rollouts from a host.
func (a App) keepsBack(c *claim.Claim, build buildid.ID) bool {
	_, inBeta := a.Beta.Member(c.Incarnation)
	return inBeta || c.HoldsBack(build)
}

// Parks reports whether the app's rollout can reach a host only after an operator has acted.
func (a App) Parks(c *claim.Claim) bool { return a.keepsBack(c, a.Rollout.Build) }

// Parked reports whether a step of an app's rollout waits for an operator. The rollout ends without it, and it runs later.
func (s *State) Parked(app App, op queue.Operation) bool {
	c, err := s.Find(HostOf(op))
	return err == nil && op.State == queue.Waiting && app.Parks(c)
}

// AwaitsOperator reports whether an app's rollout stands still until an operator acts.
func (s *State) AwaitsOperator(app App) bool {
	return app.Rollout.Paused || s.canaryParked(app)
}

func (s *State) canaryParked(app App) bool {
	for op := range s.Steps(app) {
		if app.Rollout.Phase == rollout.Trying && op.Incarnation == app.Rollout.Canary && s.Parked(app, op) {
			return true
		}
	}
	return false
}

// excuseParkedCanary drops a canary that waits for an operator, so that a host which was just released can go first.
func (s *State) excuseParkedCanary(app App) App {
	if s.canaryParked(app) {
		app.Rollout.Canary = ""
	}
	return app
}

// excuseCanary lets a rollout choose another canary, if c is its present one and has not begun.
func (s *State) excuseCanary(app App, c *claim.Claim) App {
	begun := slices.ContainsFunc(s.OperationsOn(c), func(op queue.Operation) bool { return op.From(app.rolloutSource()) && op.Started() })
	if app.Rollout.Phase == rollout.Trying && app.Rollout.Canary == c.Incarnation && !begun {
		app.Rollout.Canary = ""
	}
	return app
}

// HoldHost keeps rollouts from a host, awake or asleep. A swap that has begun finishes.
type HoldHost struct {
	Host HostRef
	Hold claim.RolloutHold
}

func (cmd HoldHost) apply(tx *txn) error {
	if cmd.Hold != claim.Once && cmd.Hold != claim.EveryRollout {
		return fault.New(fault.Invalid, "%.40q is not a kind of hold", cmd.Hold)
	}
	err := tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		c.Hold, c.Released = cmd.Hold, buildid.ID{}
		return c, nil
	})
	if err == nil {
		c, _ := tx.Find(cmd.Host)
		app, _ := tx.apps.get(c.App)
		tx.saveApp(tx.excuseCanary(app, c))
	}
	return err
}

// ReleaseHost lets its app's rollout reach a host. With ForGood, later ones need no release either.
type ReleaseHost struct {
	Host    HostRef
	ForGood bool
	// Key is given to the operation that swaps the host.
	Key string
}

func (cmd ReleaseHost) apply(tx *txn) error {
	c, err := tx.Find(cmd.Host)
	if err != nil || c.Hold == "" {
		return err
	}
	app, _ := tx.apps.get(c.App)
	build := app.Newest()
	err = tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		c.Released = build
		if cmd.ForGood || c.Hold == claim.Once {
			c.Hold, c.Released = "", buildid.ID{}
		}
		return c, nil
	})
	if err != nil {
		return err
	}
	tx.saveApp(tx.excuseParkedCanary(app))
	for _, op := range tx.OperationsOn(c) {
		if op.From(app.rolloutSource()) {
			op.Key = cmd.Key
			tx.putOperation(op)
			return nil
		}
	}
	if _, repeated := tx.OperationByKey(cmd.Key); repeated {
		return nil
	}
	swap := queue.Operation{Action: queue.Swap, Key: cmd.Key}
	if c.Base() != build && !c.Base().IsZero() && !build.IsZero() {
		if app.Rollout.Carries() {
			swap.Sources = []queue.Source{app.rolloutSource()}
		}
		tx.enqueue(c, swap)
	}
	return nil
}
