package state

import (
	"iter"
	"slices"

	"torpor/internal/core/beta"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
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
		if err := tx.HasAccount(names.AccountOf(cmd.Build.Config.Name)); err != nil {
			return err
		}
		app = App{Name: cmd.Build.Config.Name, CreatedAt: tx.now}
	case app.Rollout.ID == cmd.ID:
		return nil
	}
	cmd.Build.Serial = tx.nextSerial()
	app, err := tx.beginDeploy(app, cmd.ID, cmd.Build)
	if err != nil {
		return err
	}
	app.Rollout.First = cmd.First.Name
	if cmd.First.Name == "" {
		tx.saveApp(app)
		return nil
	}
	c, exists := tx.Claim(cmd.First.Name)
	if exists && c.App != app.Name {
		return fault.New(fault.Taken, "the host %s belongs to another app", c.Name)
	}
	if !exists {
		// It is the canary from its first moment, so that it never starts on the build that is being replaced.
		if err := (CreateHost{Host: cmd.First, App: app.Name}).claimName(tx); err != nil {
			return err
		}
		c, _ = tx.Claim(cmd.First.Name)
		app.Rollout.NewHost, app.Rollout.Canary = c.Incarnation, c.Incarnation
		tx.enqueue(c, queue.Operation{Action: queue.Swap, Sources: []queue.Source{app.rolloutSource()}})
	}
	tx.saveApp(app)
	return nil
}

// beginDeploy begins the rollout of a build. It replaces a rollout that waits for an operator.
func (tx *txn) beginDeploy(app App, rolloutID string, build Build) (App, error) {
	if app.Rollout.Active() && !tx.AwaitsOperator(app) {
		return app, underWay(app)
	}
	id := tx.storeBuild(&app, build)
	return tx.begin(app.withoutEntry(id), rolloutID, id), app.refuseBooked(id)
}

func underWay(app App) error {
	return fault.New(fault.Conflict, "another rollout of %s is under way; see: torpor rollout status %[1]s", names.ShortApp(app.Name))
}

func (tx *txn) begin(app App, id string, build buildid.ID) App {
	if build.SameContent(app.Beta.Build) {
		app.Beta = app.Beta.End(beta.Promoted)
	}
	app.Rollout = rollout.Rollout{ID: id, Build: build, Phase: rollout.Trying, StartedAt: tx.now}
	return tx.dropOutdated(app)
}

func (a App) rolloutSource() queue.Source { return queue.Source{Kind: queue.Rollout, ID: a.Rollout.ID} }

// reconfigure rolls out variables that the app's build does not have yet. During another rollout they wait for its end.
func (tx *txn) reconfigure(app App, id string) App {
	current, built := tx.Build(app.Build)
	if !built || app.Rollout.Active() {
		return app
	}
	// A return to the app's own variables rolls out too, since it must replace the failure, and may have to fetch the canary back.
	r := app.Rollout
	undoesFailure := r.Phase == rollout.Failed && r.Build != app.Build && r.Build.SameContent(app.Build) && tx.HasRolloutRules()
	if slices.Equal(current.Env, app.Env) && !undoesFailure {
		return tx.dropOutdated(app)
	}
	build := tx.storeBuild(&app, *current)
	return tx.begin(app.withoutEntry(build), id, build)
}

// spreading returns an app if the given rollout of it is on its way to hosts.
func (tx *txn) spreading(name, id string) (App, error) {
	app, err := tx.App(name)
	if err == nil && (app.Rollout.ID != id || !app.Rollout.Spreading()) {
		err = fault.New(fault.Stale, "rollout %s of %s is over", id, names.ShortApp(name))
	}
	return app, err
}

// PlanRollout gives hosts their places in the queue, and names the canary if there is none.
type PlanRollout struct {
	App, Rollout string
	Canary       HostRef
	Swaps        []HostRef
}

func (cmd PlanRollout) apply(tx *txn) error {
	app, err := tx.spreading(cmd.App, cmd.Rollout)
	if err != nil {
		return err
	}
	hosts := cmd.Swaps
	app.Rollout.Planned = true
	if c, err := tx.Find(cmd.Canary); err == nil && c.App == app.Name && app.Rollout.Phase == rollout.Trying && app.Rollout.Canary == "" {
		app.Rollout.Canary, hosts = c.Incarnation, append([]HostRef{cmd.Canary}, hosts...)
	}
	tx.saveApp(app)
	for _, ref := range hosts {
		if c, err := tx.Find(ref); err == nil && c.App == app.Name && !tx.HasStep(app, c) {
			tx.enqueue(c, queue.Operation{Action: queue.Swap, Sources: []queue.Source{app.rolloutSource()}})
		}
	}
	return nil
}

// HasStep reports whether a host has a live operation of its app's rollout.
func (s *State) HasStep(app App, c *claim.Claim) bool {
	return slices.ContainsFunc(s.OperationsOn(c), func(op queue.Operation) bool { return op.From(app.rolloutSource()) })
}

// Steps yields the live operations of an app's rollout.
func (s *State) Steps(app App) iter.Seq[queue.Operation] {
	return func(yield func(queue.Operation) bool) {
		for op := range s.LiveOperations() {
			if op.App == app.Name && op.From(app.rolloutSource()) && !yield(op) {
				return
			}
		}
	}
}

// Unfinished returns a step that must end before the present phase of an app's rollout can.
func (s *State) Unfinished(app App) (queue.Operation, bool) {
	trying := app.Rollout.Phase == rollout.Trying
	for op := range s.Steps(app) {
		if trying && op.Incarnation == app.Rollout.Canary || !trying && !s.Parked(app, op) {
			return op, true
		}
	}
	return queue.Operation{}, false
}

// stepEnded updates a rollout after one of its operations has ended.
func (tx *txn) stepEnded(op queue.Operation) {
	app, known := tx.apps.get(op.App)
	if !known || !op.From(app.rolloutSource()) || !app.Rollout.Carries() {
		return
	}
	r := &app.Rollout
	if c, err := tx.Find(HostOf(op)); err != nil || op.State != queue.Done || !tx.isOn(c, r.Build) {
		// A build whose only canary was called off has passed nowhere.
		*r = r.Skip(op.Incarnation)
		if op.State == queue.Failed || op.Code == CalledOff {
			r.FailedOn, r.Reason, r.Message = op.Host, op.Code, op.Message
		}
	} else {
		r.Swapped++
		if r.Phase == rollout.Trying && r.Canary == c.Incarnation {
			app = tx.promote(app)
		}
	}
	tx.saveApp(app)
}

// isOn reports whether a build has passed on a host. One that is bound to another since, as
// to a cancelled beta's, cannot run it, and would be given a step again and again.
func (s *State) isOn(c *claim.Claim, build buildid.ID) bool {
	return c.Good == build && (c.BoundTo.IsZero() || !s.HasRolloutRules())
}

func (tx *txn) promote(app App) App {
	earlier := app.earlierContent()
	if _, booked := app.Booked(app.Build); !booked && app.Build != app.Rollout.Build {
		if tx.HasRolloutRules() {
			app.Earlier = buildid.ID{}
			if app.Build.SameContent(app.Rollout.Build) {
				app.Earlier = earlier
			}
		}
		app.Previous = app.Build
	}
	r := &app.Rollout
	app.Build, r.Phase, r.PromotedAt = r.Build, rollout.Swapping, tx.now
	r.FailedOn, r.Reason, r.Message = "", "", ""
	return tx.dropOutdated(app)
}

// FinishRollout ends a phase that has no host left.
type FinishRollout struct {
	App, Rollout string
	From         rollout.Phase
}

func (cmd FinishRollout) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	r := &app.Rollout
	if r.ID != cmd.Rollout || r.Phase != cmd.From || !r.Active() || r.Paused {
		return fault.New(fault.Stale, "rollout %s of %s is not %s", cmd.Rollout, names.ShortApp(app.Name), cmd.From)
	}
	if op, waits := tx.Unfinished(app); waits {
		return fault.New(fault.Stale, "%s is still in rollout %s", op.Host, cmd.Rollout)
	}
	for c := range tx.Returning(app.Name) {
		return fault.New(fault.Stale, "%s is still being rolled back", c.Name)
	}
	switch {
	case r.Phase == rollout.RollingBack:
		r.Phase = rollout.RolledBack
		app = tx.afterRollback(app)
	case r.Phase == rollout.Swapping:
		r.Phase = rollout.Done
		app = tx.reconfigure(app, r.ID+"+")
	case r.Reason != "":
		// No canary could start it, for reasons that are not the build's.
		r.Phase = rollout.Failed
	default:
		// A rollout hold or a beta may have taken the canary away since the scheduler looked.
		for op := range tx.Steps(app) {
			if !slices.Contains(r.Skipped, op.Incarnation) {
				return fault.New(fault.Stale, "%s can still be the canary of rollout %s", op.Host, cmd.Rollout)
			}
		}
		// No host can try it. Each is observed when it does.
		app = tx.promote(app)
	}
	tx.saveApp(app)
	return nil
}

// PauseRollout keeps a rollout's build from further hosts, or lets it go on.
type PauseRollout struct {
	App    string
	Paused bool
}

func (cmd PauseRollout) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	// Sleepers go on taking the build of a rollout that is done.
	if r := app.Rollout; cmd.Paused && !r.Carries() {
		return fault.New(fault.Conflict, "the last rollout of %s is %s, so there is nothing to pause", names.ShortApp(app.Name), r.Phase)
	}
	app.Rollout.Paused = cmd.Paused
	tx.saveApp(app)
	return nil
}

// RollingOut returns the apps that need a scheduler.
func (s *State) RollingOut() map[string]bool {
	apps := map[string]bool{}
	for name := range s.activeRollouts.keys("") {
		apps[name] = true
	}
	for c := range s.Pending() {
		if _, swapping := c.Transition.(claim.Swapping); swapping || c.Return != "" {
			apps[c.App] = true
		}
	}
	for op := range s.LiveOperations() {
		if op.Action == queue.Swap {
			apps[op.App] = true
		}
	}
	return apps
}
