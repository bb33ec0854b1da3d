package service

import (
	"context"
	"maps"
	"slices"
	"strings"

	"torpor/internal/core/access"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// envOwner returns an app, and if one is named, its host.
func (s *Service) envOwner(ctx context.Context, spelling, host string) (app state.App, c *claim.Claim, err error) {
	app, err = findApp(ctx, s.Cluster.State(), spelling)
	if err != nil || host == "" {
		return app, nil, err
	}
	c, err = s.findIn(ctx, app, host)
	return app, c, err
}

// Env implements api.Backend.
func (s *Service) Env(ctx context.Context, spelling, host string) (env wire.Env, _ error) {
	app, c, err := s.envOwner(ctx, spelling, host)
	if err != nil {
		return env, err
	}
	if c == nil {
		c = &claim.Claim{}
	}
	env.AwaitsDeploy = app.Build.IsZero() && !app.Rollout.Active()
	for _, v := range claim.ChangeEnv(app.Env, c.Env, nil) {
		view := wire.Variable{Name: v.Name, Secret: v.Secret}
		if !v.Secret {
			view.Value = v.Value
		}
		if slices.Contains(c.Env, v) {
			view.Host = c.Name
		}
		env.Variables = append(env.Variables, view)
	}
	return env, nil
}

// ChangeEnv implements api.Backend.
func (s *Service) ChangeEnv(ctx context.Context, spelling string, req wire.EnvChange, detach bool) (wire.Env, error) {
	grant := grantOf(ctx)
	if req.Host == "" && grant.May(access.Ship) != nil {
		return wire.Env{}, fault.New(fault.Forbidden, "a token with the role %q may change only one host's variables, and not an app's; name the host", grant.Role)
	}
	if req.NewApp && (req.Host != "" || len(req.Set) == 0) {
		return wire.Env{}, fault.New(fault.Invalid, "a new app needs a variable to set, and has no host; leave out --new-app (new_app)")
	}
	app, c, err := s.envOwner(ctx, spelling, req.Host)
	newApp := fault.CodeOf(err) == fault.NotFound && req.Host == "" && len(req.Set) > 0
	if newApp {
		app.Name, err = appName(ctx, spelling)
	}
	if newApp && err == nil && !req.NewApp {
		err = refuseTypo(grant, s.Cluster.State(), app.Name)
	}
	if err != nil {
		return wire.Env{}, err
	}
	cmd := state.SetEnv{ID: ident.New(), App: app.Name, Unset: req.Unset, NewApp: newApp}
	if c != nil {
		cmd.Host = state.RefOf(c)
	}
	for _, v := range req.Set {
		stored, err := s.storedVariable(app.Name, v)
		if err != nil {
			return wire.Env{}, err
		}
		if slices.Contains(req.Unset, v.Name) {
			return wire.Env{}, fault.New(fault.Invalid, "%s is both set and unset", v.Name)
		}
		cmd.Set = append(cmd.Set, stored)
	}
	if c != nil {
		if err := mayChangeEnv(ctx, s.Cluster.State(), app.Name, c.Env, cmd.Set, cmd.Unset); err != nil {
			return wire.Env{}, err
		}
	}
	after, err := s.catalog(ctx, cmd)
	if err != nil {
		return wire.Env{}, err
	}
	var begun *wire.Rollout
	if c != nil {
		s.awaitRecord(ctx, cmd.Host)
		err = s.awaitSwap(ctx, after, cmd.ID, detach)
	} else {
		begun, err = s.awaitConfig(ctx, after, app.Name, detach)
	}
	if err != nil {
		return wire.Env{}, err
	}
	env, err := s.Env(ctx, app.Name, req.Host)
	env.Rollout = begun
	now := s.Cluster.State()
	if changed, gone := now.App(app.Name); gone == nil && c == nil {
		env.MissedBy = now.MissingVariables(changed)
	}
	if grant.May(access.Inspect) != nil {
		return limitedEnv(env), err
	}
	return env, err
}

// storedVariable checks a variable, and encrypts it if it is a secret.
func (s *Service) storedVariable(app string, v wire.Variable) (claim.Variable, error) {
	if err := config.CheckVariable(v.Name, v.Value); err != nil {
		return claim.Variable{}, fault.New(fault.Invalid, "%w", err)
	}
	if v.Secret {
		v.Value = string(s.Key.Encrypt(claim.SecretPurpose(app, v.Name), []byte(v.Value)))
	}
	return claim.Variable{Name: v.Name, Value: v.Value, Secret: v.Secret}, nil
}

// newVariables returns the variables of a new host in their stored form.
func (s *Service) newVariables(app string, plain, secrets map[string]string) (env []claim.Variable, _ error) {
	for secret, values := range map[bool]map[string]string{false: plain, true: secrets} {
		for name, value := range values {
			stored, err := s.storedVariable(app, wire.Variable{Name: name, Value: value, Secret: secret})
			if err != nil {
				return nil, err
			}
			if _, both := plain[name]; both && secret {
				return nil, fault.New(fault.Invalid, "%s is given both as a variable and as a secret", name)
			}
			env = append(env, stored)
		}
	}
	return env, nil
}

// awaitConfig follows the rollout of an app's variables as they are in after, which may first wait for another.
func (s *Service) awaitConfig(ctx context.Context, after *state.State, name string, detach bool) (*wire.Rollout, error) {
	app, err := after.App(name)
	if err != nil || !app.Rollout.Active() {
		return nil, err
	}
	wanted := app.Env
	if !detach {
		after, err = s.Cluster.Await(ctx, func(now *state.State) bool {
			app, _ = now.App(name)
			return !app.Rollout.Active() || now.AwaitsOperator(app)
		})
		if err != nil {
			return nil, fault.New(fault.Timeout, "the variables are set, and their rollout continues; see: torpor rollout status %s", names.ShortApp(name))
		}
	}
	if !detach && app.Rollout.Active() {
		return nil, fault.New(fault.Conflict, "the variables are set, but reach no further host while the rollout is paused or held; see: torpor rollout status %s", names.ShortApp(name))
	}
	view := rolloutView(after, app)
	if build, ok := after.Build(app.Rollout.Build); ok && view.State == wire.RolloutFailed && slices.Equal(build.Env, wanted) {
		return nil, fault.New(fault.DeployFailed, "the variables are set, but %s failed with them (%s), so they spread no further\n%s\nfor who is affected and what to do, see: torpor rollout status %s",
			view.Host, view.Reason, strings.TrimRight(view.Message, "\n"), view.App)
	}
	return &view, nil
}

// refuseTypo keeps a slip in an app's name or account from making a new app, which a script would take for a rotated secret.
func refuseTypo(grant access.Grant, now *state.State, unknown string) error {
	apps := map[string]string{}
	for app := range now.Apps() {
		if grant.ReachesApp(app.Name) {
			_, name := names.SplitApp(app.Name)
			apps[name] = app.Name
		}
	}
	_, name := names.SplitApp(unknown)
	near, found := names.Nearest(name, slices.Sorted(maps.Keys(apps)))
	if !found {
		return nil
	}
	return fault.New(fault.NotFound, "there is no app %s; did you mean %s?\nto set variables before its first deploy, add --new-app (new_app)",
		names.ShortApp(unknown), names.ShortApp(apps[near]))
}
