package state

import (
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

// BeginTrial notes the point before a host first runs a build, or its own new variables.
type BeginTrial struct {
	Host HostRef
	By   claim.Holder
	ID   string
	// Start is the id of what the holder is about to start.
	Start   buildid.Start
	Overlap bool
	Point   claim.Position
}

func (cmd BeginTrial) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) {
		start := tx.Start(&c, true)
		if !start.Trial || start.Build == nil || start.ID() != cmd.Start {
			return c, fault.New(fault.Stale, "%s is no longer meant to try build %.12s", c.Name, cmd.Start)
		}
		trial := claim.Trial{ID: cmd.ID, Build: start.Build.ID, Env: start.Env, Revision: start.Revision, Overlap: cmd.Overlap, Point: cmd.Point, At: tx.now}
		if c.Trial != nil && c.Trial.ID == cmd.ID {
			trial.At = c.Trial.At
		}
		return c.BeginTrial(cmd.By, trial)
	})
}

// AdmitTrial says that a build on trial has passed its probe. It comes before the first client.
type AdmitTrial struct {
	Host   HostRef
	By     claim.Holder
	ID     string
	Opened claim.Position
}

func (cmd AdmitTrial) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.Admit(cmd.By, cmd.ID, cmd.Opened) })
}

// PassTrial says that a build has stayed healthy for as long as it had to.
type PassTrial struct {
	Host HostRef
	By   claim.Holder
	ID   string
}

func (cmd PassTrial) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.Pass(cmd.By, cmd.ID) })
}

// FailTrial puts a build in the failure book, and takes its host back to the earlier build if that is safe.
type FailTrial struct {
	Host    HostRef
	By      claim.Holder
	ID      string
	Finding claim.Finding
	Reason  string
	// Message ends with the app's last output. Only the deploy's own result shows it.
	Message string
}

func (cmd FailTrial) apply(tx *txn) error {
	was, err := tx.Find(cmd.Host)
	if err != nil {
		return err
	}
	// A trial of the build that has already passed can only be about the host's own variables.
	variablesFailed := was.Trial != nil && was.Trial.Build == was.Good
	err = tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) {
		if variablesFailed && c.Trial.Revision == c.EnvRevision {
			c.EnvError = cmd.Reason
		}
		return c.Fail(cmd.By, cmd.ID, cmd.Finding)
	})
	if err != nil {
		return err
	}
	if !variablesFailed {
		cmd.recordFailure(tx, was)
	}
	app, _ := tx.apps.get(was.App)
	for _, op := range tx.OperationsOn(was) {
		// The swap of a rollout or a beta goes on unless its own build has failed.
		target := app.Aim(op)
		ofCurrentSource := op.From(app.rolloutSource()) || op.From(app.betaSource())
		notItsVariables := variablesFailed && !target.IsZero()
		notItsBuild := ofCurrentSource && target != was.Trial.Build
		running := op.Action == queue.Swap && op.Started()
		if running && !notItsVariables && !notItsBuild {
			tx.end(op, queue.Failed, cmd.Reason, cmd.Message)
		}
	}
	return nil
}

// recordFailure enters the build in the failure book, and fails its rollout or beta.
func (cmd FailTrial) recordFailure(tx *txn, c *claim.Claim) {
	app, _ := tx.apps.get(c.App)
	known, exists := tx.Build(c.Trial.Build)
	if !exists {
		return
	}
	_, booked := app.Booked(known.ID)
	retried := c.Permit.Build == known.ID
	if booked && !retried {
		// Trials that had begun before the first failure are all one attempt.
		return
	}
	build := *known
	build.Failures++
	tx.builds.put(build.ID.String(), &build)
	entry := rollout.Entry{Build: build.ID, Host: c.Name, Overlap: c.Trial.Overlap, Reason: cmd.Reason, Attempt: build.Failures, FailedAt: tx.now}
	if r := &app.Rollout; r.Build == build.ID {
		entry.PromotedAt = r.PromotedAt
		if r.Carries() {
			r.Phase, r.Paused, r.FailedOn, r.Reason, r.Message = rollout.Failed, false, c.Name, cmd.Reason, cmd.Message
		}
	}
	if app.Beta.Build == build.ID {
		app.Beta = app.Beta.Fail(c.Name, cmd.Reason, cmd.Message)
	}
	app = app.withoutEntry(build.ID)
	app.Book = append(slices.Clip(app.Book), entry)
	tx.saveApp(app)
	tx.revise()
}

// AbortTrial undoes a trial that has admitted no client, and blames no build.
type AbortTrial struct {
	Host HostRef
	ID   string
}

func (cmd AbortTrial) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		if c.Trial == nil || c.Trial.ID != cmd.ID || c.Trial.Admitted() {
			return c, fault.New(fault.Stale, "%s is not starting trial %s", c.Name, cmd.ID)
		}
		return c.Undo(), nil
	})
}
