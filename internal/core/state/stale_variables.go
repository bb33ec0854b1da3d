package state

import (
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

// newerVariables returns a host's own content with variables that have passed on the app and not yet on
// the host, if there are any. A later build that is kept from the host must not keep those away too.
func (s *State) newerVariables(app App, c *claim.Claim) buildid.ID {
	if _, booked := app.Booked(c.Good); booked || !c.Pin.IsZero() || !s.HasRolloutRules() {
		return buildid.ID{}
	}
	present := app.WithPresentVariables(c.Good)
	if _, stored := s.Build(present); stored && present.Variables() == app.Build.Variables() && app.mayTry(c, present) {
		return present
	}
	for _, id := range []buildid.ID{app.Build, app.Previous} {
		newer := id.SameContent(c.Good) && slices.Index(app.Builds, id) > slices.Index(app.Builds, c.Good)
		if newer && app.mayTry(c, id) {
			return id
		}
	}
	return buildid.ID{}
}

func (a App) mayTry(c *claim.Claim, id buildid.ID) bool {
	return !a.Blocks(c, id) && !a.keepsBack(c, id)
}

// offerPresentVariables stores what newerVariables needs, for a host that has gone back from other content.
func (tx *txn) offerPresentVariables(c *claim.Claim, failed *claim.Trial) {
	app, _ := tx.apps.get(c.App)
	good, passed := tx.Build(c.Good)
	if !passed || !c.BoundTo.IsZero() || !c.Pin.IsZero() || c.Good.SameContent(failed.Build) || !tx.HasRolloutRules() {
		return
	}
	present := app.WithPresentVariables(c.Good)
	if present == c.Good || present.Variables() != app.Build.Variables() {
		return
	}
	if _, stored := tx.Build(present); !stored {
		tx.storeBuild(&app, *good)
		tx.saveApp(app)
		tx.revise()
	}
	// After an overlap the old process goes on, so no wake would bring the variables.
	if failed.Overlap && !c.Leaving() && tx.Start(c, true).ID().Build == present {
		tx.enqueue(c, queue.Operation{Action: queue.Swap})
	}
}

// MissingVariables returns the hosts that will not get an app's present variables until an operator acts.
// While those have yet to pass their canary, it knows only of the hosts that are pinned, under a rollout hold or in a beta.
func (s *State) MissingVariables(app App) (hosts []string) {
	promoted := app.Build == app.WithPresentVariables(app.Build)
	for c := range s.ClaimsOf(app.Name, "") {
		setApart := !c.Pin.IsZero() || app.Parks(c) && !c.Base().IsZero()
		if c.Leaving() || !promoted && !setApart {
			continue
		}
		// A transition, or a trial of the host's own variables, only delays the app's.
		ready := *c
		ready.Transition, ready.Trial, ready.GoodRevision = nil, nil, c.EnvRevision
		if next := s.Start(&ready, true).Build; next != nil && !slices.Equal(next.Env, app.Env) {
			hosts = append(hosts, c.Name)
		}
	}
	return hosts
}
