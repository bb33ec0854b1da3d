package state

import (
	"fmt"
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// RollbackBuilds returns the build that a rollback of an app would withdraw, and the one that it would go back to.
// That one has the variables that the hosts have now, so it may not be stored yet.
func (s *State) RollbackBuilds(app App) (from, to buildid.ID, err error) {
	r := app.Rollout
	if !s.HasRolloutRules() {
		return app.firstReleaseRollback()
	}
	if app.Build.IsZero() {
		return from, to, noEarlierBuild(app)
	}
	switch {
	case r.Phase == rollout.RollingBack:
		return r.Build, app.Build, nil
	case r.Build != app.Build && r.Phase != rollout.RolledBack:
		return r.Build, app.Build, s.RefuseEarlierSecrets(app)
	case r.Phase == rollout.RolledBack, app.Previous.SameContent(app.Build):
		// The hosts that an earlier rollback or deploy has left behind come before a further step back.
		if stranded, found := s.stranded(app); found {
			return stranded, app.Build, nil
		}
	}
	earlier := app.earlierContent()
	halt, _ := app.Booked(app.Build)
	switch {
	case app.Previous.SameContent(app.Build) && (r.Spreading() || len(halt.Variables) > 0):
		return from, to, keepsVariables(app, "has reached hosts")
	case earlier.IsZero() && r.Phase == rollout.RolledBack && !r.Build.SameContent(app.Build):
		return from, to, goesNoFurther(app)
	case earlier.IsZero():
		return from, to, noEarlierBuild(app)
	}
	return app.Build, buildid.New(earlier.Content(), app.Build.Variables()), nil
}

// firstReleaseRollback is RollbackBuilds while a member runs the first release.
func (a App) firstReleaseRollback() (from, to buildid.ID, err error) {
	from, to = a.Rollout.Build, a.Build
	repeated := a.Rollout.Phase == rollout.RollingBack || a.Rollout.Phase == rollout.RolledBack
	if from == to && !repeated {
		to = a.Previous
	}
	if to.IsZero() || from == to {
		return from, to, noEarlierBuild(a)
	}
	return from, to, nil
}

// earlierContent returns the last build of the app that had other content than its present one, if it has had one.
func (a App) earlierContent() buildid.ID {
	for _, id := range []buildid.ID{a.Previous, a.Earlier} {
		if !id.IsZero() && !id.SameContent(a.Build) {
			return id
		}
	}
	return buildid.ID{}
}

// stranded returns a build to which a host is still bound, though it is withdrawn or came after the app's.
func (s *State) stranded(app App) (build buildid.ID, found bool) {
	found = s.anyFlagged(app, func(c *claim.Claim) bool {
		build = c.BoundTo
		if build.IsZero() || !c.Pin.IsZero() || c.Leaving() {
			return false
		}
		withdrawn := app.Rollout.Phase == rollout.RolledBack && build == app.Rollout.Build
		inBeta := app.Beta.Open() && build.SameContent(app.Beta.Build)
		return withdrawn || !build.SameContent(app.Build) && s.serialOf(build) > s.serialOf(app.Build) && !inBeta
	})
	return build, found
}

// RefuseEarlierSecrets refuses to withdraw a change of variables that has replaced or removed a secret, which may be revoked.
func (s *State) RefuseEarlierSecrets(app App) error {
	present, _ := s.Build(app.Build)
	changed, known := s.Build(app.Rollout.Build)
	if !known || !app.Build.SameContent(changed.ID) {
		return nil
	}
	for _, v := range present.Env {
		if v.Secret && !slices.Contains(changed.Env, v) {
			return keepsVariables(app, "replaces the secret "+v.Name)
		}
	}
	return nil
}

func keepsVariables(app App, why string) error {
	return fault.New(fault.Conflict, "the latest rollout of %s is a change of variables that %s, and a rollback puts back no earlier value; "+
		"set the values that you want, see: torpor env list --app %[1]s\n%[3]s", names.ShortApp(app.Name), why, deployAdvice(app))
}

func noEarlierBuild(app App) error {
	return fault.New(fault.Conflict, "%s has no earlier build to go back to\n%s", names.ShortApp(app.Name), deployAdvice(app))
}

func deployAdvice(app App) string {
	return fmt.Sprintf("to run another build on the data as it is, find it with: torpor app show %s, and see: torpor deploy --app %[1]s --build ID", names.ShortApp(app.Name))
}

func goesNoFurther(app App) error {
	short, why := names.ShortApp(app.Name), "it has no earlier build"
	if app.firstDeployed(app.Build) > 0 {
		why = "a host keeps only the point before its last swap"
	}
	return fault.New(fault.Conflict, "%s is already rolled back, from build %.12s to %.12s, and cannot go further: %s\n%s",
		short, app.Rollout.Build.Content(), app.Build.Content(), why, deployAdvice(app))
}

// Withdraws reports whether the withdrawal of one build, in favour of another, takes in a third. It does
// whatever variables that has, since a sleeper may have missed a change of them.
func (s *State) Withdraws(from, to, build buildid.ID) bool {
	return build == from || build.SameContent(from) && !from.SameContent(to) && s.HasRolloutRules()
}

// givePresentVariables makes a host that has gone back to earlier content start that with its app's variables.
// They need no trial: a failure would fall back on values that the operator has replaced.
func (tx *txn) givePresentVariables(ref HostRef) error {
	c, err := tx.Find(ref)
	if err != nil {
		return err
	}
	app, _ := tx.apps.get(c.App)
	base, ran := tx.Build(c.Base())
	present, built := tx.Build(app.Build)
	if !ran || !built || base.ID.Variables() == present.ID.Variables() {
		return nil
	}
	id := buildIDFor(base.ID.Content(), present.Env)
	if app.Blocks(c, base.ID) || app.Blocks(c, id) {
		return nil
	}
	if _, stored := tx.Build(id); !stored {
		tx.storeBuildWith(&app, *base, present.Env)
		tx.saveApp(app)
		tx.revise()
	}
	return tx.change(ref, func(c claim.Claim) (claim.Claim, error) {
		if c.BoundTo.IsZero() {
			c.Good = id
		} else {
			c.BoundTo = id
		}
		return c, nil
	})
}
