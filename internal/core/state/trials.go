package state

import (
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
		after, err := c.BeginTrial(cmd.By, trial)
		return tx.afterTrial(c, after), err
	})
}

// afterTrial gives a claim back what a trial of variables alone must not take from it.
func (s *State) afterTrial(before, after claim.Claim) claim.Claim {
	t := before.Trial
	if t == nil || !s.HasRolloutRules() {
		return after
	}
	if t.Build == before.Good {
		// The host's own variables are tried first, and a retry that waits behind them is still to come.
		after.Permit = before.Permit
	}
	if t.From == after.Good || after.Last == before.Last {
		// If the variables have not passed, the way back leads to the ones that have.
		return after
	}
	return after.KeepUpgrade(before.Last)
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
	err := tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) {
		after, err := c.Pass(cmd.By, cmd.ID)
		return tx.afterTrial(c, after), err
	})
	if err != nil {
		return err
	}
	c, _ := tx.Find(cmd.Host)
	app, _ := tx.apps.get(c.App)
	// A tolerated failure that the host has overcome counts no more.
	cleared := tx.dropOutdated(app.withoutEntries(func(e rollout.Entry) bool { return e.HostOnly && e.Host == c.Name && e.Build == c.Good }))
	if len(cleared.Book) < len(app.Book) {
		tx.saveApp(cleared)
		tx.revise()
	}
	return nil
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
		after, err := c.Fail(cmd.By, cmd.ID, cmd.Finding)
		return tx.afterTrial(c, after), err
	})
	if err != nil {
		return err
	}
	if excuse := tx.neverRanOnOwnTerms(was); excuse != "" {
		cmd.Message += "\n" + excuse
	} else if !variablesFailed {
		cmd = tx.blameOwnLimit(was, cmd)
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
	if c, err := tx.Find(cmd.Host); err == nil {
		tx.offerPresentVariables(c, was.Trial)
	}
	return nil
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
