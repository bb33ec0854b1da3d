package state

import (
	"iter"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// Deploy starts a rollout, and creates the app if it is new.
type Deploy struct {
	ID    string
	Build Build
	// First, if it has a name, is the host to try first. It is created with the
	// given incarnation if the name is free.
	First HostRef
}

func (cmd Deploy) apply(tx *txn) error {
	app, known := tx.apps.get(cmd.Build.Config.Name)
	switch {
	case !known:
		account, _ := names.SplitApp(cmd.Build.Config.Name)
		if err := tx.HasAccount(account); err != nil {
			return err
		}
		app = App{Name: cmd.Build.Config.Name, CreatedAt: tx.now}
	case app.Rollout.ID == cmd.ID:
		return nil
	case tx.RollingOut()[app.Name]:
		return fault.New(fault.Conflict, "another deploy of %s is under way; see: torpor app show %[1]s", names.ShortApp(app.Name))
	}
	if !slices.Contains(app.Builds, cmd.Build.ID) {
		app.Builds = append(slices.Clone(app.Builds), cmd.Build.ID)
		tx.builds.put(cmd.Build.ID, &cmd.Build)
	}
	app.Rollout = rollout.Rollout{ID: cmd.ID, Build: cmd.Build.ID, Phase: rollout.Trying, StartedAt: tx.now}
	if cmd.First.Name != "" {
		if err := cmd.takeFirst(tx, &app); err != nil {
			return err
		}
	}
	tx.saveApp(app)
	return nil
}

// takeFirst begins the swap. For a new host that is left to the completion of
// its create, so that it never starts on the build that is being replaced.
func (cmd Deploy) takeFirst(tx *txn, app *App) error {
	c, exists := tx.Claim(cmd.First.Name)
	if !exists {
		app.Rollout.NewHost = cmd.First.Incarnation
		return CreateHost{Host: cmd.First, App: app.Name}.claimName(tx)
	}
	if c.App != app.Name {
		return fault.New(fault.Taken, "the host %s belongs to another app", c.Name)
	}
	return tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) { return c.BeginSwap(cmd.ID, cmd.Build.ID) })
}

// rollingOut returns an app if the given rollout of it is under way.
func (tx *txn) rollingOut(name, id string) (App, error) {
	app, err := tx.App(name)
	if err == nil && (app.Rollout.ID != id || !app.Rollout.Active()) {
		err = fault.New(fault.Stale, "rollout %s of %s is over", id, names.ShortApp(name))
	}
	return app, err
}

func (tx *txn) saveRollout(app App, next rollout.Rollout) {
	app.Rollout = next
	if next.Promoted() {
		app.Build = next.Build
	}
	tx.saveApp(app)
}

// BeginSwap takes a host's slot for its app's rollout.
type BeginSwap struct {
	Host    HostRef
	Rollout string
}

func (cmd BeginSwap) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		app, err := tx.rollingOut(c.App, cmd.Rollout)
		if err != nil {
			return c, err
		}
		return c.BeginSwap(cmd.Rollout, app.Rollout.Build)
	})
}

// EndSwap frees a host's slot and gives the rollout the result.
type EndSwap struct {
	Host    HostRef
	Rollout string
	Result  rollout.Result
}

func (cmd EndSwap) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		if app, err := tx.rollingOut(c.App, cmd.Rollout); err == nil {
			tx.saveRollout(app, app.Rollout.After(c.Name, cmd.Result))
		}
		return c.EndSwap(cmd.Rollout)
	})
}

// FinishRollout ends a rollout that has no host left to swap.
type FinishRollout struct {
	App     string
	Rollout string
	// From is the phase in which no host was left.
	From rollout.Phase
}

func (cmd FinishRollout) apply(tx *txn) error {
	app, err := tx.rollingOut(cmd.App, cmd.Rollout)
	if err != nil {
		return err
	}
	if app.Rollout.Phase != cmd.From {
		return nil
	}
	if tx.AwaitsNewHost(app) {
		return fault.New(fault.Conflict, "the first host of rollout %s is still being created", cmd.Rollout)
	}
	// A swap whose proposer gave up on it can still have been committed.
	for c := range tx.Swapping(app.Name) {
		return fault.New(fault.Conflict, "%s is still trying the build of rollout %s", c.Name, cmd.Rollout)
	}
	tx.saveRollout(app, app.Rollout.Finish())
	return nil
}

// AwaitsNewHost reports whether the host that an app's rollout is to try first is still being created.
func (s *State) AwaitsNewHost(app App) bool {
	for c := range s.InTransition() {
		if _, creating := c.Transition.(claim.Creating); creating && c.Incarnation == app.Rollout.NewHost {
			return true
		}
	}
	return false
}

// Swapping yields the claims of an app's hosts that are trying a build.
func (s *State) Swapping(app string) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for c := range s.InTransition() {
			if _, ok := c.Transition.(claim.Swapping); ok && c.App == app && !yield(c) {
				return
			}
		}
	}
}

// RollingOut returns the apps that have a rollout under way, or swaps left
// over from one that failed.
func (s *State) RollingOut() map[string]bool {
	apps := map[string]bool{}
	for name := range s.activeRollouts.all() {
		apps[name] = true
	}
	for c := range s.InTransition() {
		if _, ok := c.Transition.(claim.Swapping); ok {
			apps[c.App] = true
		}
	}
	return apps
}
