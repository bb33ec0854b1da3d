package state

import (
	"fmt"
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// EraseBuild removes a build's content from its app, with whatever variables it was combined.
// It is refused while a host may have to start the build. No rollback leads to the build afterwards.
type EraseBuild struct{ App, Content string }

func (cmd EraseBuild) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	erased := func(id buildid.ID) bool { return !id.IsZero() && id.Content() == cmd.Content }
	if !slices.ContainsFunc(app.Builds, erased) {
		return nil
	}
	if use := tx.useOf(app, erased); use != "" {
		return fault.New(fault.Conflict, "build %.12s cannot be erased: %s", cmd.Content, use)
	}
	for _, c := range slices.Collect(tx.ClaimsOf(app.Name, "")) {
		if !involves(c.Last, erased) {
			continue
		}
		err := tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) {
			c.Last = nil
			return c, nil
		})
		if err != nil {
			return err
		}
	}
	for _, id := range app.Builds {
		if erased(id) {
			tx.builds.remove(id.String())
			app = app.withoutEntry(id)
		}
	}
	app.Builds = slices.DeleteFunc(slices.Clone(app.Builds), erased)
	if erased(app.Previous) {
		app.Previous = buildid.ID{}
	}
	if erased(app.Earlier) {
		app.Earlier = buildid.ID{}
	}
	tx.saveApp(app)
	tx.revise()
	return nil
}

func involves(t *claim.Trial, matches func(buildid.ID) bool) bool {
	return t != nil && (matches(t.Build) || matches(t.From))
}

// useOf says what still needs one of the matching builds, and how to end that. It is empty if nothing does.
func (s *State) useOf(app App, matches func(buildid.ID) bool) string {
	name := names.ShortApp(app.Name)
	switch {
	case matches(app.Build):
		return fmt.Sprintf("%s runs it; deploy another build first", name)
	case matches(app.Rollout.Build):
		return fmt.Sprintf("the latest rollout of %s is of this build; deploy another first, or the present one again", name)
	case matches(app.Beta.Build) && app.Beta.Open():
		return "it is in a beta; see: torpor beta cancel " + name
	}
	for c := range s.ClaimsOf(app.Name, "") {
		restoring, _ := c.Transition.(claim.Restoring)
		switch {
		case matches(c.Pin):
			return fmt.Sprintf("%s is pinned to it; see: torpor host unpin %[1]s", c.Name)
		case involves(c.Trial, matches), app.retries(c) && matches(c.Permit.Build), matches(restoring.Build), c.Return != "" && involves(c.Last, matches):
			return fmt.Sprintf("%s is changing from or to it; wait for that, see: torpor rollout status %s", c.Name, name)
		case matches(c.BoundTo), !c.BoundTo.IsZero() && involves(c.Last, matches):
			return fmt.Sprintf("%s is held between it and another build; see: torpor rollout status %s", c.Name, name)
		case matches(c.Good):
			return fmt.Sprintf("it is the last build that passed on %s, which gets a newer one at its next wake; see: torpor host wake %[1]s", c.Name)
		}
	}
	return ""
}

// LatestOf returns the latest deploy of one of an app's contents.
func (s *State) LatestOf(app App, content string) (latest *Build, found bool) {
	for _, id := range app.Builds {
		build, ok := s.Build(id)
		if ok && id.Content() == content && (!found || build.Serial >= latest.Serial) {
			latest, found = build, true
		}
	}
	return latest, found
}
