package state

import (
	"slices"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
)

// maxBetaHosts bounds the size of a beta in its app's entry.
const maxBetaHosts = 1000

func (a App) betaSource() queue.Source { return queue.Source{Kind: queue.Beta, ID: a.Beta.ID} }

// StartBeta queues a build's swap on chosen hosts. It replaces an open beta only if it names all of that beta's hosts.
type StartBeta struct {
	ID    string
	Build Build
	Hosts []HostRef
	Plan  beta.Plan
}

func (cmd StartBeta) apply(tx *txn) error {
	app, err := tx.App(cmd.Build.Config.Name)
	if err != nil || app.Beta.ID == cmd.ID {
		return err
	}
	if err := cmd.check(tx, app); err != nil {
		return err
	}
	cmd.Build.Serial = tx.nextSerial()
	app.Beta = beta.Beta{ID: cmd.ID, Build: tx.storeBuild(&app, cmd.Build), Phase: beta.Running, Plan: cmd.Plan, StartedAt: tx.now}
	if entry, booked := app.Booked(app.Beta.Build); booked {
		return fault.New(fault.Conflict, "this build failed on %s (%s), and is in the failure book; change it for another beta, or to roll it out to all hosts, see: torpor rollout retry %s --build %.12s",
			entry.Host, entry.Reason, names.ShortApp(app.Name), entry.Build)
	}
	for _, ref := range cmd.Hosts {
		c, _ := tx.Find(ref)
		swap := tx.enqueue(c, queue.Operation{Action: queue.Swap, Sources: []queue.Source{app.betaSource()}})
		app.Beta.Hosts = append(app.Beta.Hosts, beta.Host{Name: c.Name, Incarnation: c.Incarnation, Stage: beta.AwaitingEmpty, Operation: swap.ID, Since: tx.now})
		app = tx.excuseCanary(app, c)
	}
	tx.saveApp(app)
	return nil
}

func (cmd StartBeta) check(tx *txn, app App) error {
	short := names.ShortApp(app.Name)
	content := cmd.Build.ID.Content()
	rollingOut := content == app.Rollout.Build.Content() && app.Rollout.Spreading()
	switch {
	case app.Build.IsZero():
		return fault.New(fault.Conflict, "%s has no build yet, because no deploy of it has succeeded", short)
	case content == app.Build.Content(), rollingOut:
		return fault.New(fault.Conflict, "this build of %s is deployed already, so a beta would try nothing", short)
	case len(cmd.Hosts) == 0 || len(cmd.Hosts) > maxBetaHosts:
		return fault.New(fault.Invalid, "a beta needs from 1 to %d hosts", maxBetaHosts)
	}
	olderThanApp := app.firstDeployed(cmd.Build.ID) < app.firstDeployed(app.Build)
	for i, ref := range cmd.Hosts {
		c, err := tx.Find(ref)
		switch {
		case err != nil:
			return err
		case c.App != app.Name:
			return fault.New(fault.Invalid, "%s is not a host of %s", c.Name, short)
		case slices.Index(cmd.Hosts, ref) < i:
			return fault.New(fault.Invalid, "%s is named twice", c.Name)
		case !c.TakesBuilds():
			return fault.New(fault.Conflict, "%s is stopped, fenced, pinned or being deleted, so it can try no build; see: torpor host show %[1]s", c.Name)
		case c.Base().Content() == content && olderThanApp && !app.aheadInBeta(c):
			// A cancel would take the host back to before the rollout that brought the build.
			return fault.New(fault.Conflict, "%s still has this build from an earlier rollout, so a beta would try nothing there", c.Name)
		}
	}
	if !app.Beta.Open() {
		return nil
	}
	for _, h := range app.Beta.Hosts {
		ref := BetaRef(h)
		c, err := tx.Find(ref)
		if err != nil || slices.Contains(cmd.Hosts, ref) {
			continue
		}
		_, member := app.Beta.Member(h.Incarnation)
		if member || c.Base() == app.Beta.Build {
			return fault.New(fault.Conflict, "%s is in another beta; name it too, or first see: torpor beta cancel %s", c.Name, short)
		}
	}
	return nil
}

// withBeta returns an app whose latest beta is the given one.
func (s *State) withBeta(name, id string) (App, error) {
	app, err := s.App(name)
	switch {
	case err != nil:
		return app, err
	case app.Beta.ID == "":
		return app, NoBeta(name)
	case app.Beta.ID != id:
		return app, fault.New(fault.Stale, "%s has had another beta meanwhile; see: torpor beta status %[1]s", names.ShortApp(name))
	}
	return app, nil
}

// changeBeta applies step to the given beta of an app, if the beta is live.
func (tx *txn) changeBeta(name, id string, step func(App) (App, error)) error {
	app, err := tx.withBeta(name, id)
	if err != nil {
		return err
	}
	if !app.Beta.Live() {
		return fault.New(fault.Stale, "the beta of %s is over (%s); see: torpor beta status %[1]s", names.ShortApp(name), app.Beta.Phase)
	}
	app, err = step(app)
	if err == nil {
		tx.saveApp(app)
	}
	return err
}

// BetaRef names a host of a beta.
func BetaRef(h beta.Host) HostRef { return HostRef{Name: h.Name, Incarnation: h.Incarnation} }

// NoBeta is the error for an app that has had no beta.
func NoBeta(app string) error {
	return fault.New(fault.NotFound, "%s has no beta; see: torpor beta start --help", names.ShortApp(app))
}

// NoteEmpty says that a host of a beta was seen with no request or stream in flight.
type NoteEmpty struct{ App, Beta, Incarnation string }

func (cmd NoteEmpty) apply(tx *txn) error {
	return tx.changeBeta(cmd.App, cmd.Beta, func(app App) (App, error) {
		if h, member := app.Beta.Member(cmd.Incarnation); member {
			h.Empty = true
			app.Beta = app.Beta.With(h, tx.now)
		}
		return app, nil
	})
}

// betaStepMoved updates a beta after the swap of one of its hosts has changed.
func (tx *txn) betaStepMoved(op queue.Operation) {
	app, _ := tx.apps.get(op.App)
	h, member := app.Beta.Member(op.Incarnation)
	if !member || h.Operation != op.ID {
		return
	}
	switch op.State {
	case queue.Waiting:
		h.Stage = beta.AwaitingEmpty
	case queue.Running:
		h.Stage = beta.Restarting
	case queue.AwaitingHealth:
		h.Stage = beta.AwaitingHealth
	case queue.Done:
		h.Stage = beta.Serving
	case queue.Failed:
		h.Stage, app.Beta = beta.Left, app.Beta.Fail(op.Host, op.Code, op.Message)
	case queue.Cancelled:
		h.Stage = beta.Left
	}
	app.Beta = app.Beta.With(h, tx.now)
	tx.saveApp(app)
}

// leaveBeta takes a deleted host out of its beta.
func (tx *txn) leaveBeta(c *claim.Claim) {
	app, _ := tx.apps.get(c.App)
	if h, member := app.Beta.Member(c.Incarnation); member {
		h.Stage = beta.Left
		app.Beta = app.Beta.With(h, tx.now)
		tx.saveApp(app)
	}
}

// PauseBeta keeps a beta's build from further hosts and halts its plan, or lets both go on.
type PauseBeta struct {
	App, Beta string
	Paused    bool
}

func (cmd PauseBeta) apply(tx *txn) error {
	return tx.changeBeta(cmd.App, cmd.Beta, func(app App) (App, error) {
		app.Beta = app.Beta.Pause(cmd.Paused, tx.now)
		return app, nil
	})
}

// JudgeBeta says that a beta's plan has passed or, with a reason, that its build has failed on a host.
type JudgeBeta struct{ App, Beta, Host, Reason, Message string }

func (cmd JudgeBeta) apply(tx *txn) error {
	return tx.changeBeta(cmd.App, cmd.Beta, func(app App) (App, error) {
		switch left, underWay := app.Beta.Soaking(tx.now); {
		case cmd.Reason != "":
			app.Beta = app.Beta.Fail(cmd.Host, cmd.Reason, cmd.Message)
		case left > 0 || !underWay:
			return app, fault.New(fault.Stale, "the soak of beta %s is not over", cmd.Beta)
		default:
			app.Beta = app.Beta.End(beta.Ready)
		}
		return app, nil
	})
}

// PromoteBeta starts a rollout of a beta's build, with the variables that its app has now.
type PromoteBeta struct{ App, Beta, ID string }

func (cmd PromoteBeta) apply(tx *txn) error {
	if app, _ := tx.apps.get(cmd.App); app.Rollout.ID == cmd.ID && cmd.ID != "" {
		return nil
	}
	return tx.changeBeta(cmd.App, cmd.Beta, func(app App) (App, error) {
		short := names.ShortApp(app.Name)
		if app.Beta.Phase != beta.Ready || app.Beta.Paused {
			return app, fault.New(fault.Conflict, "the beta of %s is paused or not ready to promote; see: torpor beta status %[1]s", short)
		}
		tried, _ := tx.Build(app.Beta.Build)
		laterDeployed := tx.serialOf(app.Build) > tried.Serial
		laterRollingOut := app.Rollout.Spreading() && tx.serialOf(app.Rollout.Build) > tried.Serial
		if laterDeployed || laterRollingOut {
			return app, fault.New(fault.Conflict,
				"%s has had a deploy since the beta began, which this would undo; start the beta again, or if that is meant, deploy its folder", short)
		}
		first := app.Beta.Hosts[slices.IndexFunc(app.Beta.Hosts, func(h beta.Host) bool { return h.Stage == beta.Serving })]
		// The build keeps its serial, so that a host which has passed a later deploy does not go back to it.
		app, err := tx.beginDeploy(app, cmd.ID, *tried)
		app.Rollout.First = first.Name
		return app, err
	})
}

// CancelBeta takes a beta's hosts back from its build, as a rollback does. A repeat goes on with the hosts that stayed bound to the build.
type CancelBeta struct {
	App, Beta string
	Way       claim.Way
}

func (cmd CancelBeta) apply(tx *txn) error {
	app, err := tx.withBeta(cmd.App, cmd.Beta)
	if err != nil {
		return err
	}
	if app.Beta.Phase == beta.Promoted {
		return fault.New(fault.Conflict, "the beta of %s has been promoted; see: torpor rollout rollback %[1]s", names.ShortApp(cmd.App))
	}
	app.Beta = app.Beta.End(beta.Cancelled)
	tx.saveApp(tx.excuseParkedCanary(app))
	// Other hosts may have the same build from a rollout, with writes that are none of the beta's business.
	var hosts []*claim.Claim
	for _, h := range app.Beta.Hosts {
		if c, err := tx.Find(BetaRef(h)); err == nil {
			hosts = append(hosts, c)
		}
	}
	return tx.withdraw(app, slices.Values(hosts), app.Beta.Build, cmd.Way)
}
