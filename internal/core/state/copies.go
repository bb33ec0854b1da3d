package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
)

// buildWith returns a build of the app that has the content, with the variables that are in use if it can. It looks at preferred first.
func (s *State) buildWith(app App, content string, preferred buildid.ID) (buildid.ID, bool) {
	for _, id := range []buildid.ID{preferred, app.Build, app.WithPresentVariables(buildid.New(content, "")), app.Rollout.Build, app.Previous} {
		if _, known := s.Build(id); known && id.Content() == content {
			return id, true
		}
	}
	if latest, found := s.LatestOf(app, content); found {
		return latest.ID, true
	}
	return buildid.ID{}, false
}

// WithBuildsOfCopy gives a copy its original's pin and rollout hold, and keeps it from
// starting an older build than the one with the given content, to which its data belongs.
func (s *State) WithBuildsOfCopy(create CreateHost, original *claim.Claim, content string) CreateHost {
	app, _ := s.apps.get(create.App)
	create.Pin, create.Hold = original.Pin, original.Hold
	blank := claim.Claim{Identity: claim.Identity{Incarnation: create.Host.Incarnation}, Builds: claim.Builds{Pin: original.Pin}}
	start := s.firstStart(app, &blank).ID().Build
	if original.Hold != "" && original.Pin.IsZero() && !original.Good.IsZero() {
		start, create.Good = original.Good, original.Good
	}
	wrote, known := s.buildWith(app, content, original.Base())
	switch {
	case !known:
	case wrote.SameContent(start):
		// This matters only after a later rollback, so it is no reason to refuse a copy during an upgrade.
		if s.HasRolloutRules() {
			create.Good = start
		}
	case app.firstDeployed(wrote) < app.firstDeployed(start):
		// The copy migrates as it first starts. That is no trial, so its failure halts no rollout.
	case wrote == original.Good && wrote != original.BoundTo:
		create.Good, create.Pin = wrote, buildid.ID{}
	default:
		create.BoundTo, create.Pin = wrote, buildid.ID{}
	}
	return create
}
