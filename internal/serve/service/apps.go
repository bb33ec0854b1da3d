package service

import (
	"context"
	"slices"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// Deploy implements api.Backend.
func (s *Service) Deploy(ctx context.Context, spelling string, req wire.Deploy) (wire.Rollout, error) {
	build, err := s.uploaded(ctx, spelling, req.Build, strings.TrimSpace(req.Label))
	if err != nil {
		return wire.Rollout{}, err
	}
	cmd := state.Deploy{ID: ident.New(), Build: build}
	if req.Host != "" {
		cmd.First.Name, err = names.Host(req.Host)
		if err != nil {
			return wire.Rollout{}, err
		}
		cmd.First.Incarnation = ident.New()
	}
	return s.proposeRollout(ctx, build.Config.Name, cmd)
}

// Apps implements api.Backend.
func (s *Service) Apps(ctx context.Context) (wire.AppList, error) {
	now := s.Cluster.State()
	list, flagged := wire.AppList{Apps: []wire.App{}}, flaggedByApp(now)
	for app := range now.Apps() {
		if grantOf(ctx).ReachesApp(app.Name) {
			list.Apps = append(list.Apps, appView(now, app, flagged[app.Name]))
		}
	}
	return list, nil
}

// App implements api.Backend.
func (s *Service) App(ctx context.Context, spelling string) (wire.App, error) {
	now := s.Cluster.State()
	app, err := findApp(ctx, now, spelling)
	if err != nil {
		return wire.App{}, err
	}
	return appView(now, app, flaggedByApp(now)[app.Name]), nil
}

// DeleteApp implements api.Backend.
func (s *Service) DeleteApp(ctx context.Context, spelling string) error {
	app, err := findApp(ctx, s.Cluster.State(), spelling)
	if err == nil {
		_, err = s.catalog(ctx, state.DeleteApp{Name: app.Name})
	}
	return err
}

// appName returns an app's full name, if it is within the caller's account.
func appName(ctx context.Context, spelling string) (string, error) {
	name, err := names.App(spelling)
	if err == nil && !grantOf(ctx).ReachesApp(name) {
		err = grantOf(ctx).Outside()
	}
	return name, err
}

func findApp(ctx context.Context, now *state.State, spelling string) (state.App, error) {
	name, err := appName(ctx, spelling)
	if err != nil {
		return state.App{}, err
	}
	return now.App(name)
}

// findDeployed is findApp for a call about the app's rollout, which an app that has only variables lacks.
func findDeployed(ctx context.Context, now *state.State, spelling string) (state.App, error) {
	app, err := findApp(ctx, now, spelling)
	if err == nil && app.Rollout.ID == "" {
		err = fault.New(fault.NotFound, "%s has not been deployed yet; see: torpor deploy", names.ShortApp(app.Name))
	}
	return app, err
}

// flaggedByApp reads the flagged hosts once, however many apps are then described.
func flaggedByApp(now *state.State) map[string][]*claim.Claim {
	flagged := map[string][]*claim.Claim{}
	for c := range now.Flagged() {
		flagged[c.App] = append(flagged[c.App], c)
	}
	return flagged
}

func appView(now *state.State, app state.App, flagged []*claim.Claim) wire.App {
	view := wire.App{
		Name: names.ShortApp(app.Name), Account: names.AccountOf(app.Name), Build: app.Build.Content(), Previous: app.Previous.Content(), Hosts: now.HostCountOf(app.Name),
		Variables: len(app.Env), Builds: []wire.Build{}, Book: bookView(now, app), CreatedAt: app.CreatedAt,
	}
	if app.Rollout.ID != "" {
		view.Rollout = new(rolloutView(now, app))
	}
	view.Problem, view.Halt = appProblemOf(now, app), haltView(now, app)
	view.Advice = adviceView(now, app, flagged)
	view.Holds, view.HoldCount = holdsView(now, app, flagged)
	if from, to, err := rollbackBuilds(now, app); err == nil {
		view.RollsBackFrom, view.RollsBackTo = from.Content(), to.Content()
	}
	if beta, err := betaView(now, app.Name); err == nil {
		view.Beta = &beta
	}
	for _, id := range app.Builds {
		listed := slices.ContainsFunc(view.Builds, func(b wire.Build) bool { return b.ID == id.Content() })
		if build, ok := now.LatestOf(app, id.Content()); ok && !listed {
			view.Builds = append(view.Builds, buildView(build))
		}
	}
	return view
}
