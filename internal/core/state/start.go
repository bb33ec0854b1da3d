package state

import (
	"cmp"
	"slices"

	"torpor/internal/core/beta"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/rollout"
)

// Start is what a host's next wake runs.
type Start struct {
	// Build is nil if the app has none.
	Build *Build
	// Env and Revision are the host's own variables.
	Env      []claim.Variable
	Revision uint64
	// Trial is set if the build or the variables have not passed on the host, and will be judged.
	Trial bool
	// Withheld is set if the failure book blocks the only build that the data allows.
	Withheld bool
}

// ID tells one start from another.
func (s Start) ID() buildid.Start {
	if s.Build == nil {
		return buildid.Start{}
	}
	return buildid.Start{Build: s.Build.ID, Revision: s.Revision}
}

// Variables returns all that the app gets from its operator. The host's own win.
func (s Start) Variables() []claim.Variable { return claim.ChangeEnv(s.Build.Env, s.Env, nil) }

// Wanted returns the id of the build that is installed on a host.
func (a App) Wanted(c *claim.Claim) buildid.ID {
	build, keptBack := a.offered(c)
	if keptBack {
		return cmp.Or(c.Base(), a.Build, build)
	}
	return build
}

// offered returns the build that is meant for a host, and whether a rollout hold or a beta keeps the build from the host.
func (a App) offered(c *claim.Claim) (build buildid.ID, keptBack bool) {
	r, build := a.Rollout, a.Build
	if r.Canary == c.Incarnation && (r.Phase == rollout.Trying || r.Phase == rollout.Failed) {
		build = r.Build
	}
	h, inBeta := a.Beta.Member(c.Incarnation)
	switch {
	case !c.Pin.IsZero():
		return c.Pin, false
	case inBeta && h.Stage != beta.AwaitingEmpty:
		return a.Beta.Build, false
	case a.retries(c):
		return c.Permit.Build, false
	}
	return build, a.keepsBack(c, build)
}

// Installed returns the build that c's next wake starts, if it has one.
func (s *State) Installed(c *claim.Claim) (*Build, bool) {
	build := s.Start(c, true).Build
	return build, build != nil
}

// Start returns what c's next wake runs. Without mayTry the host stays on
// what it has, because beginning a trial takes a quorum.
func (s *State) Start(c *claim.Claim, mayTry bool) Start {
	app, _ := s.apps.get(c.App)
	base, wanted := c.Base(), app.Wanted(c)
	of := func(id buildid.ID) *Build {
		build, _ := s.Build(id)
		return build
	}
	mayTry = mayTry && c.Transition == nil && c.Return == ""
	proven := c.Trial == nil && c.BoundTo.IsZero()
	untriedEnv := c.EnvPending() && c.EnvError == ""
	switch t := c.Trial; {
	case t != nil && !t.Admitted():
		return Start{Build: of(t.Build), Env: t.Env, Revision: t.Revision, Trial: true}
	case base.IsZero():
		return s.firstStart(app, c)
	case mayTry && proven && untriedEnv:
		// One change at a time, so that a failure has one cause.
		return Start{Build: of(base), Env: c.Env, Revision: c.EnvRevision, Trial: true}
	}
	start := Start{Build: of(base), Env: c.GoodEnv, Revision: c.GoodRevision}
	if t := c.Trial; t != nil {
		start.Env, start.Revision, start.Trial = t.Env, t.Revision, true
	} else if !c.BoundTo.IsZero() {
		// Variables that have failed on the host would fail whichever build comes to mend it.
		if c.EnvError == "" || !s.HasRolloutRules() {
			start.Env, start.Revision = c.Env, c.EnvRevision
		}
		start.Withheld = app.Blocks(c, base)
		// A host that merely stays on a withdrawn build must not pass it, which would free its data for older ones.
		offered, _ := app.offered(c)
		start.Trial = mayTry && !start.Withheld && offered == base
	}
	if proven && app.Blocks(c, wanted) {
		wanted = cmp.Or(s.newerVariables(app, c), wanted)
	}
	next := of(wanted)
	hasUpdate := next != nil && wanted != base
	if mayTry && hasUpdate && app.allowsTrial(c, next, start.Build) {
		start.Build, start.Trial, start.Withheld = next, true, false
	}
	return start
}

// allowsTrial reports whether a host whose data belongs to base may try next.
func (a App) allowsTrial(c *claim.Claim, next, base *Build) bool {
	paused := a.Rollout.Paused && a.Rollout.Build == next.ID && c.Pin.IsZero()
	if paused || a.Blocks(c, next.ID) {
		return false
	}
	if base == nil {
		return true
	}
	sameContent := next.ID.SameContent(base.ID)
	basePassed := c.BoundTo.IsZero() && c.Trial == nil && !a.aheadInBeta(c)
	deployedSince := next.Serial > base.Serial
	newerContent := a.firstDeployed(next.ID) > a.firstDeployed(base.ID)
	switch {
	case basePassed:
		// A host may be ahead of its app. Only a deploy or a pin takes it to older content.
		return sameContent || newerContent || deployedSince || !c.Pin.IsZero()
	case sameContent:
		// Only the variables differ, so next can open the data.
		requested := next.ID == c.Pin || next.ID == a.Rollout.Build || a.retries(c)
		newerVariables := slices.Index(a.Builds, next.ID) > slices.Index(a.Builds, base.ID)
		return requested || deployedSince || newerVariables
	}
	// The data belongs to a build that has not passed, or only in a beta. An older build may not be able to open it.
	backToGood := next.ID.SameContent(c.Good)
	undoesLastTrial := c.Last != nil && c.Last.Build.SameContent(base.ID) && c.Last.From.SameContent(next.ID)
	return newerContent && deployedSince && !backToGood && !undoesLastTrial
}

// aheadInBeta reports whether a beta has given a host content that its app does
// not have yet, and neither a pin nor a later rollout overrules the beta.
func (a App) aheadInBeta(c *claim.Claim) bool {
	content := a.Beta.Build.Content()
	ahead := c.Base().Content() == content && content != a.Build.Content()
	overtaken := a.Beta.Phase == beta.Promoted && a.Rollout.Build.Content() != content
	return ahead && c.Pin.IsZero() && !overtaken && a.Beta.Names(c.Incarnation)
}

// firstDeployed returns the place of a build's content in the order of the app's first deploys.
func (a App) firstDeployed(build buildid.ID) int {
	return slices.IndexFunc(a.Builds, build.SameContent)
}

// firstStart returns the start of a host that has run no build. It is a trial only for a canary
// or in a beta: a new host's failure says little about a build that has passed elsewhere.
func (s *State) firstStart(app App, c *claim.Claim) Start {
	id := app.Wanted(c)
	canary := app.Rollout.Phase == rollout.Trying && app.Rollout.Canary == c.Incarnation && id == app.Rollout.Build
	inBeta := app.Beta.Live() && id == app.Beta.Build
	start := Start{Env: c.Env, Revision: c.EnvRevision, Trial: (canary || inBeta || app.retries(c)) && c.Pin.IsZero()}
	for _, fallback := range []buildid.ID{app.Build, app.Previous} {
		if app.Blocks(c, id) {
			id, start.Trial = cmp.Or(fallback, id), false
		}
	}
	start.Build, _ = s.Build(id)
	start.Withheld = app.Blocks(c, id)
	return start
}
