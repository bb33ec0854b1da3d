package state

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
)

// Build is an immutable folder together with its app's variables, so that a
// change to either rolls out in the same way. Its configuration is stored as it
// was understood at the deploy, so that no later parser can read it differently.
type Build struct {
	ID     buildid.ID
	Config config.Config
	Files  int
	Bytes  int64
	Env    []claim.Variable
	// Serial orders an app's builds by their last deploy. A change of variables is none, and keeps it.
	Serial uint64
	// Failures counts its entries in the failure book.
	Failures uint64
	// UnusedSince is when it was first seen that nothing names it.
	UnusedSince time.Time
	// Label is the deployer's note. DeployedAt is when the content was first deployed, and zero if a member of the first release was there then.
	Label      string
	DeployedAt time.Time
}

func buildIDFor(content string, env []claim.Variable) buildid.ID {
	if len(env) == 0 {
		return buildid.New(content, "")
	}
	sum := sha256.New()
	for _, v := range env {
		_, _ = fmt.Fprintf(sum, "%q=%q %t\n", v.Name, v.Value, v.Secret) // a hash takes everything
	}
	return buildid.New(content, fmt.Sprintf("%x", sum.Sum(nil)[:6]))
}

// WithPresentVariables returns the id of a build's content with the variables that the app has now.
func (a App) WithPresentVariables(build buildid.ID) buildid.ID {
	return buildIDFor(build.Content(), a.Env)
}

// storeBuild combines content with its app's present variables, stores that build and returns its id.
func (tx *txn) storeBuild(app *App, build Build) buildid.ID {
	return tx.storeBuildWith(app, build, app.Env)
}

func (tx *txn) storeBuildWith(app *App, build Build, env []claim.Variable) buildid.ID {
	build.ID, build.Env = buildIDFor(build.ID.Content(), env), env
	build.Failures, build.UnusedSince = 0, time.Time{}
	if known, ok := tx.Build(build.ID); ok {
		build.Failures = known.Failures
	} else {
		app.Builds = append(slices.Clip(app.Builds), build.ID)
	}
	tx.builds.put(build.ID.String(), &build)
	return build.ID
}

// HasContent reports whether any build has the given content.
func (s *State) HasContent(id string) (*Build, bool) {
	for build := range s.builds.from(id) {
		return build, build.ID.Content() == id
	}
	return nil, false
}

// CollectBuilds removes those of an app's builds that nothing has named for
// their retention period. Until then a host's old points may still contain their data.
type CollectBuilds struct{ App string }

func (cmd CollectBuilds) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	used := map[buildid.ID]bool{app.Build: true, app.Previous: true, app.Earlier: true, app.Rollout.Build: true}
	used[app.Beta.Build] = used[app.Beta.Build] || app.Beta.Open()
	for c := range tx.ClaimsOf(app.Name, "") {
		used[c.Good], used[c.BoundTo], used[c.Pin] = true, true, true
		used[c.Permit.Build] = used[c.Permit.Build] || app.retries(c)
		for _, t := range []*claim.Trial{c.Trial, c.Last} {
			if t != nil {
				used[t.Build], used[t.From] = true, true
			}
		}
		if restoring, ok := c.Transition.(claim.Restoring); ok {
			used[restoring.Build] = true
		}
	}
	var kept []buildid.ID
	for _, id := range app.Builds {
		build, _ := tx.Build(id)
		marked := *build
		switch {
		case used[id]:
			marked.UnusedSince = time.Time{}
		case build.UnusedSince.IsZero():
			marked.UnusedSince = tx.now
		case tx.now.Sub(build.UnusedSince) >= build.Config.Data.Retention:
			tx.builds.remove(id.String())
			app = app.withoutEntry(id)
			continue
		}
		kept = append(kept, id)
		if !marked.UnusedSince.Equal(build.UnusedSince) {
			tx.builds.put(id.String(), &marked)
			tx.changes.Apps = append(tx.changes.Apps, app.Name)
		}
	}
	if len(kept) < len(app.Builds) {
		app.Builds = kept
		tx.saveApp(app)
		tx.revise()
	}
	return nil
}
