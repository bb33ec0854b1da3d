package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/rollout"
)

// Aftermath is where a failed or withdrawn build has left an app's hosts. Each host is in one group.
type Aftermath struct {
	// Build is the one that has failed. It is zero if all that is left of a failure is hosts that are bound.
	Build buildid.ID
	// Withheld has the hosts that are bound to a build which they may not start, and Stranded those that go on with a withdrawn one.
	Withheld, Stranded []*claim.Claim
	// WentBack has the other hosts on which Build has failed.
	WentBack []*claim.Claim
	// Unbuilt counts the hosts on which no build has passed and that have none to start, Passed those on which Build has passed, and Unreached the rest.
	Unbuilt, Passed, Unreached int
}

// Aftermath reports false if nothing of a failure needs an operator, or a rollout is still at work.
// flagged has the app's hosts of Flagged, so that no other claim is read.
func (s *State) Aftermath(app App, flagged []*claim.Claim) (a Aftermath, needsOperator bool) {
	if app.Rollout.Active() {
		return a, false
	}
	failed := s.FailedHosts(app)
	if _, halted := app.Booked(app.Build); app.Rollout.Phase == rollout.Failed {
		a.Build = app.Rollout.Build
	} else if halted || len(failed) > 0 {
		a.Build = app.Build
	}
	startable := app.HasStartableBuild()
	unbuilt := func(c *claim.Claim) bool { return !startable && c.Good.IsZero() }
	bound, byGood := map[string]bool{}, map[buildid.ID]int{}
	for _, c := range flagged {
		inBeta := app.Beta.Open() && c.BoundTo.SameContent(app.Beta.Build)
		if c.BoundTo.IsZero() || c.Leaving() || inBeta || unbuilt(c) {
			continue
		}
		switch start := s.Start(c, true); {
		case start.Withheld:
			a.Withheld = append(a.Withheld, c)
		case !start.Trial && c.Transition == nil && c.Return == "":
			a.Stranded = append(a.Stranded, c)
		default:
			// Its next start is the trial of another build.
			continue
		}
		bound[c.Name] = true
		byGood[c.Good]--
	}
	if a.Build.IsZero() {
		return a, len(bound) > 0
	}
	for cohort := range s.cohortsOf(app.Name) {
		byGood[cohort.Good] += cohort.Hosts
	}
	if !startable {
		a.Unbuilt = byGood[buildid.ID{}]
	}
	for _, c := range failed {
		if _, here := app.FailureOn(c, a.Build); here && c.BoundTo.IsZero() && !unbuilt(c) {
			a.WentBack = append(a.WentBack, c)
		}
	}
	a.Passed = byGood[a.Build]
	a.Unreached = max(s.HostCountOf(app.Name)-len(bound)-len(a.WentBack)-a.Unbuilt-a.Passed, 0)
	return a, true
}

// HasStartableBuild reports whether a host that has run no build has one to start.
func (a App) HasStartableBuild() bool {
	for _, build := range []buildid.ID{a.Build, a.Previous} {
		if _, booked := a.Booked(build); !build.IsZero() && !booked {
			return true
		}
	}
	return false
}
