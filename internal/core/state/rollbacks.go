package state

import (
	"iter"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// RollbackBuilds returns the build that a rollback of an app would withdraw, and the one that it would go back to.
func (a App) RollbackBuilds() (from, to buildid.ID, err error) {
	r := a.Rollout
	from, to = r.Build, a.Build
	switch {
	case r.Phase == rollout.RollingBack, r.Phase == rollout.RolledBack:
		// A repeated rollback goes on with the hosts that are still bound to the build.
	case from == to:
		to = a.Previous
	}
	if to.IsZero() || from == to {
		return from, to, fault.New(fault.Conflict, "%s has no earlier build to go back to", names.ShortApp(a.Name))
	}
	return from, to, nil
}

// Rollback withdraws the build of an app's last rollout, at whatever stage that is.
type Rollback struct {
	App, ID string
	// Build is the one to withdraw, as Retreat gave it.
	Build buildid.ID
	Way   claim.Way
}

func (cmd Rollback) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil || app.Rollout.ID == cmd.ID {
		return err
	}
	from, to, err := app.RollbackBuilds()
	if err != nil {
		return err
	}
	if from != cmd.Build {
		return fault.New(fault.Stale, "%s has had another deploy meanwhile; see: torpor rollout status %[1]s", names.ShortApp(app.Name))
	}
	if app.Build != to {
		app.Build, app.Previous = to, buildid.ID{}
	}
	// Otherwise the next change of a variable would bring back the ones that are withdrawn.
	if withdrawn, _ := tx.Build(from); from.Content() == to.Content() && releaseID(from.Content(), app.Env) == withdrawn.ID {
		earlier, _ := tx.Build(to)
		app.Env = earlier.Env
	}
	app.Rollout = rollout.Rollout{ID: cmd.ID, Build: from, Phase: rollout.RollingBack, StartedAt: tx.now}
	tx.saveApp(app)
	return tx.withdraw(tx.ClaimsOf(app.Name, ""), from, cmd.Way)
}

// withdraw starts each of some hosts that has a build on its way back from it.
func (tx *txn) withdraw(hosts iter.Seq[*claim.Claim], build buildid.ID, way claim.Way) error {
	if !way.Known() {
		return fault.New(fault.Invalid, "%.40q is not a way to go back", way)
	}
	for c := range hosts {
		if c.Base() != build && c.Trial == nil {
			continue
		}
		if err := tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) { return c.Withdraw(build, way), nil }); err != nil {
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
		_ = tx.change(r.Host, func(c claim.Claim) (claim.Claim, error) {
			if c.Return != r.Asked {
				return c, nil
			}
			return c.Revert(cmd.ID, r.Way)
		})
	}
	return nil
}
