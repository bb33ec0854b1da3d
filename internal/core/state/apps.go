package state

import (
	"iter"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// App is a name with builds.
type App struct {
	Name string
	// Build is installed on the app's hosts. It is empty until a deploy has
	// succeeded. Previous is the one before it.
	Build, Previous buildid.ID
	// Earlier is what Previous was before a change of variables gave it the content of Build.
	Earlier buildid.ID
	Book    []rollout.Entry
	// Builds lists every build deployed, oldest first.
	Builds []buildid.ID
	// Env is what the next rollout gives the hosts.
	Env       []claim.Variable
	Rollout   rollout.Rollout
	Beta      beta.Beta
	CreatedAt time.Time
}

// Newest returns the build that is on its way to the app's hosts, or else the app's own.
func (a App) Newest() buildid.ID {
	if a.Rollout.Spreading() {
		return a.Rollout.Build
	}
	return a.Build
}

// App returns an app by its full name.
func (s *State) App(name string) (App, error) {
	app, ok := s.apps.get(name)
	if !ok {
		return app, fault.New(fault.NotFound, "there is no app %s; see: torpor app list", names.ShortApp(name))
	}
	return app, nil
}

// Apps yields the apps in name order.
func (s *State) Apps() iter.Seq[App] { return s.apps.all() }

// Build returns a build by id. It must not be changed.
func (s *State) Build(id buildid.ID) (*Build, bool) { return s.builds.get(id.String()) }

// Builds yields every build that an app names.
func (s *State) Builds() iter.Seq[*Build] { return s.builds.all() }

func (s *State) putApp(app App) {
	s.apps.put(app.Name, app)
	if app.Rollout.Active() || app.Beta.Live() {
		s.activeRollouts.put(app.Name, struct{}{})
	} else {
		s.activeRollouts.remove(app.Name)
	}
}

// DeleteApp removes an app that has no hosts, with its builds.
type DeleteApp struct{ Name string }

func (cmd DeleteApp) apply(tx *txn) error {
	app, err := tx.App(cmd.Name)
	if err != nil {
		return err
	}
	if hosts := tx.HostCountOf(app.Name); hosts > 0 {
		return fault.New(fault.Conflict, "%s still has hosts (%d); delete them first, see: torpor host list --app %[1]s", names.ShortApp(app.Name), hosts)
	}
	for _, id := range app.Builds {
		tx.builds.remove(id.String())
	}
	tx.apps.remove(app.Name)
	tx.retime(App{Name: app.Name}, tx.now)
	tx.activeRollouts.remove(app.Name)
	tx.revise()
	tx.changes.Apps = append(tx.changes.Apps, app.Name)
	return nil
}
