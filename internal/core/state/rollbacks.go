package state

import (
	"iter"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// Rollback withdraws the build of an app's last rollout, at whatever stage that is.
type Rollback struct {
	App, ID string
	// Build is the one to withdraw, as RollbackBuilds gave it.
	Build buildid.ID
	Way   claim.Way
}

func (cmd Rollback) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil || app.Rollout.ID == cmd.ID {
		return err
	}
	from, to, err := tx.RollbackBuilds(app)
	if err != nil {
		return err
	}
	if from != cmd.Build {
		return fault.New(fault.Stale, "%s has had another deploy meanwhile; see: torpor rollout status %[1]s", names.ShortApp(app.Name))
	}
	if app.Build != to {
		if tx.HasRolloutRules() {
			earlier, _ := tx.Build(app.earlierContent())
			present, _ := tx.Build(app.Build)
			tx.storeBuildWith(&app, *earlier, present.Env)
			app = app.withoutEntry(to)
		}
		app.Build, app.Previous, app.Earlier = to, buildid.ID{}, buildid.ID{}
	}
	// Otherwise the next change of a variable would bring back the ones that are withdrawn.
	if withdrawn, _ := tx.Build(from); from.Content() == to.Content() && buildIDFor(from.Content(), app.Env) == withdrawn.ID {
		earlier, _ := tx.Build(to)
		app.Env = earlier.Env
	}
	app.Rollout = rollout.Rollout{ID: cmd.ID, Build: from, Phase: rollout.RollingBack, StartedAt: tx.now}
	tx.saveApp(app)
	return tx.withdraw(app, tx.ClaimsOf(app.Name, ""), from, cmd.Way)
}

// afterRollback rolls out the variables that were set meanwhile, unless they have failed.
func (tx *txn) afterRollback(app App) App {
	if !tx.HasRolloutRules() {
		return app
	}
	if _, failed := app.Booked(app.WithPresentVariables(app.Build)); failed {
		return tx.dropOutdated(app)
	}
	return tx.reconfigure(app, app.Rollout.ID+"+")
}

// withdraw starts each of some hosts that has a build on its way back from it.
func (tx *txn) withdraw(app App, hosts iter.Seq[*claim.Claim], build buildid.ID, way claim.Way) error {
	if !way.Known() {
		return fault.New(fault.Invalid, "%.40q is not a way to go back", way)
	}
	ofContent := !build.SameContent(app.Build) && tx.HasRolloutRules()
	for c := range hosts {
		own := build
		if tx.Withdraws(build, app.Build, c.Base()) {
			own = c.Base()
		} else if c.Trial == nil {
			continue
		} else if tx.Withdraws(build, app.Build, c.Trial.Build) {
			own = c.Trial.Build
		}
		err := tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) {
			if ofContent {
				return c.WithdrawContent(own, way), nil
			}
			return c.Withdraw(own, way), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Returning yields the claims of an app's hosts that a rollback is not done with.
func (s *State) Returning(app string) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for c := range s.Pending() {
			restoring, _ := c.Transition.(claim.Restoring)
			if c.App == app && (c.Return != "" || !restoring.Build.IsZero()) && !yield(c) {
				return
			}
		}
	}
}

// Returns reports whether Returning yields anything.
func (s *State) Returns(app string) bool {
	for range s.Returning(app) {
		return true
	}
	return false
}

// Return is one host's way back. With IfUnchanged the host stays bound to the build.
type Return struct {
	Host HostRef
	// Asked is the way that the rollback asked for, and Way the one that was found.
	Asked, Way claim.Way
}

// Revert takes hosts back from a build that is withdrawn. It skips hosts that are busy.
type Revert struct {
	ID      string
	Returns []Return
}

func (cmd Revert) apply(tx *txn) error {
	for _, r := range cmd.Returns {
		left := false
		err := tx.change(r.Host, func(c claim.Claim) (claim.Claim, error) {
			if c.Return != r.Asked {
				return c, nil
			}
			after, err := c.Revert(cmd.ID, r.Way)
			left = after.BoundTo != c.BoundTo
			return after, err
		})
		if err != nil || !left || !tx.HasRolloutRules() {
			continue
		}
		if err := tx.givePresentVariables(r.Host); err != nil {
			return err
		}
	}
	return nil
}
