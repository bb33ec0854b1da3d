package state

import (
	"cmp"
	"fmt"
	"slices"

	"torpor/internal/core/beta"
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
	// Trial is set if that has not passed on the host, and will be judged.
	Trial bool
	// Withheld is set if the failure book blocks the only build that the data allows.
	Withheld bool
}

// ID tells one start from another.
func (s Start) ID() string {
	switch {
	case s.Build == nil:
		return ""
	case s.Revision == 0:
		return s.Build.ID
	}
	return fmt.Sprintf("%s@%d", s.Build.ID, s.Revision)
}

// Variables returns all that the app gets from its operator. The host's own win.
func (s Start) Variables() []claim.Variable { return claim.ChangeEnv(s.Build.Env, s.Env, nil) }

// Wanted returns the id of the build that is installed on a host.
func (a App) Wanted(c *claim.Claim) string {
	build, keptBack := a.offered(c)
	if keptBack {
		return cmp.Or(c.Base(), a.Build, build)
	}
	return build
}

// offered returns the build that is meant for a host, and whether a hold or a beta keeps that from it.
func (a App) offered(c *claim.Claim) (build string, keptBack bool) {
	r, build := a.Rollout, a.Build
	if r.Canary == c.Incarnation && (r.Phase == rollout.Trying || r.Phase == rollout.Failed) {
		build = r.Build
	}
	switch h, inBeta := a.Beta.Member(c.Incarnation); {
	case c.Pin != "":
		return c.Pin, false
	case inBeta && h.Stage != beta.AwaitingEmpty:
		return a.Beta.Build, false
	}
	return build, a.keepsBack(c, build)
}

// Installed returns the build that c's next wake starts, if it has one.
func (s *State) Installed(c *claim.Claim) (*Build, bool) {
	build := s.Start(c, true).Build
	return build, build != nil
}

// Start returns what c's next wake runs. Without mayTry it begins no trial,
// which takes a quorum, and stays on what the host has.
func (s *State) Start(c *claim.Claim, mayTry bool) Start {
	app, _ := s.apps.get(c.App)
	base, wanted := c.Base(), app.Wanted(c)
	of := func(id string) *Build {
		build, _ := s.Build(id)
		return build
	}
	mayTry = mayTry && c.Transition == nil && c.Return == ""
	switch t := c.Trial; {
	case t != nil && !t.Admitted():
		return Start{Build: of(t.Build), Env: t.Env, Revision: t.Revision, Trial: true}
	case base == "":
		return s.firstStart(app, c)
	case mayTry && t == nil && c.Held == "" && c.EnvPending() && c.EnvError == "":
		// One change at a time, so that a failure has one cause.
		return Start{Build: of(base), Env: c.Env, Revision: c.EnvRevision, Trial: true}
	}
	start := Start{Build: of(base), Env: c.GoodEnv, Revision: c.GoodRevision}
	if t := c.Trial; t != nil {
		start.Env, start.Revision, start.Trial = t.Env, t.Revision, true
	} else if c.Held != "" {
		start.Env, start.Revision = c.Env, c.EnvRevision
		start.Withheld = app.Blocks(c, base)
		// A host that merely stays on a withdrawn build must not pass it, which would free its data for older ones.
		offered, _ := app.offered(c)
		start.Trial = mayTry && !start.Withheld && offered == base
	}
	if next := of(wanted); mayTry && next != nil && wanted != base && app.offers(c, next, start.Build) {
		start.Build, start.Trial, start.Withheld = next, true, false
	}
	return start
}

// offers reports whether a host whose data belongs to base may try next.
func (a App) offers(c *claim.Claim, next, base *Build) bool {
	switch {
	case a.Blocks(c, next.ID), a.Rollout.Paused && a.Rollout.Build == next.ID && c.Pin == "":
		return false
	case base == nil:
		return true
	}
	sameFolder, passed := Folder(next.ID) == Folder(base.ID), c.Held == "" && c.Trial == nil && !a.leadsBeta(c)
	deployedSince, newer := next.Serial > base.Serial, a.debut(next) > a.debut(base)
	switch {
	case passed:
		// A host may be ahead of its app, and only an operator's word takes it to an older folder.
		return sameFolder || newer || deployedSince || c.Pin != ""
	case sameFolder:
		return next.ID == c.Pin || next.ID == a.Rollout.Build || deployedSince || slices.Index(a.Builds, next.ID) > slices.Index(a.Builds, base.ID)
	}
	// The data is that of a build which has not passed, or only in a beta, and an older one may not be able to open it.
	cameFrom := c.Last != nil && Folder(c.Last.Build) == Folder(base.ID) && Folder(c.Last.From) == Folder(next.ID)
	return newer && deployedSince && Folder(next.ID) != Folder(c.Good) && !cameFrom
}

// leadsBeta reports whether a beta has given a host a folder that is not its app's, and no pin or later rollout overrules that.
func (a App) leadsBeta(c *claim.Claim) bool {
	folder := Folder(a.Beta.Build)
	overtaken := a.Beta.Phase == beta.Promoted && Folder(a.Rollout.Build) != folder
	return Folder(c.Base()) == folder && folder != Folder(a.Build) && c.Pin == "" && !overtaken && a.Beta.Names(c.Incarnation)
}

// debut orders an app's folders by their first deploy.
func (a App) debut(build *Build) int {
	return slices.IndexFunc(a.Builds, func(id string) bool { return Folder(id) == Folder(build.ID) })
}

// firstStart is for a host that has run no build. Only a canary's, or a beta's, is judged: a
// new host's failure says little about a build that has passed elsewhere.
func (s *State) firstStart(app App, c *claim.Claim) Start {
	id := app.Wanted(c)
	canary := app.Rollout.Phase == rollout.Trying && app.Rollout.Canary == c.Incarnation && id == app.Rollout.Build
	start := Start{Env: c.Env, Revision: c.EnvRevision, Trial: (canary || app.Beta.Live() && id == app.Beta.Build) && c.Pin == ""}
	for _, fallback := range []string{app.Build, app.Previous} {
		if app.Blocks(c, id) {
			id, start.Trial = cmp.Or(fallback, id), false
		}
	}
	start.Build, _ = s.Build(id)
	start.Withheld = app.Blocks(c, id)
	return start
}
