package service

import (
	"cmp"
	"context"

	"torpor/internal/core/access"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// maxLabel bounds text that a caller chooses and every node then keeps in memory.
const maxLabel = 255

// find refuses an alias, so that a call meant for that name cannot stop or delete the whole host.
func (s *Service) find(ctx context.Context, spelling string) (*claim.Claim, error) {
	c, err := s.resolve(ctx, spelling)
	if name, _ := names.Host(spelling); err == nil && name != c.Name {
		return nil, fault.New(fault.NotFound, "%s is an alias; give the host's own name, %s", name, c.Name)
	}
	return c, err
}

// findIn is find for a host that must be one of an app's.
func (s *Service) findIn(ctx context.Context, app state.App, spelling string) (*claim.Claim, error) {
	c, err := s.find(ctx, spelling)
	if err == nil && c.App != app.Name {
		err = fault.New(fault.Invalid, "%s is not a host of %s", c.Name, names.ShortApp(app.Name))
	}
	return c, err
}

// resolve finds a host by its name or by an alias.
func (s *Service) resolve(ctx context.Context, spelling string) (*claim.Claim, error) {
	name, err := names.Host(spelling)
	if err != nil {
		return nil, err
	}
	c, ok := s.Cluster.State().Resolve(name)
	if !ok {
		return nil, state.NoHost(name)
	}
	if !grantOf(ctx).ReachesApp(c.App) {
		return nil, grantOf(ctx).Outside()
	}
	return c, nil
}

// CreateHost implements api.Backend.
func (s *Service) CreateHost(ctx context.Context, req wire.CreateHost, key string) (wire.Host, error) {
	create, err := s.createCommand(ctx, req, key)
	if err == nil {
		_, err = s.Cluster.Propose(ctx, create)
	}
	if err != nil {
		return wire.Host{}, err
	}
	return s.created(ctx, create.Host.Name)
}

func (s *Service) createCommand(ctx context.Context, req wire.CreateHost, key string) (create state.CreateHost, err error) {
	create = state.CreateHost{Host: state.HostRef{Incarnation: ident.New()}, Region: req.Region, Node: req.Node}
	create.Host.Name, err = names.Host(req.Name)
	if err != nil {
		return create, err
	}
	if len(key) > maxLabel {
		return create, fault.New(fault.Invalid, "an idempotency key may have at most %d bytes", maxLabel)
	}
	create.App, err = appName(ctx, req.App)
	if err != nil {
		return create, err
	}
	if key != "" {
		account, _ := names.SplitApp(create.App)
		create.Key = account + "/" + key
	}
	return s.furnish(ctx, create, req)
}

// furnish checks all that a new host is to have from its first moment.
func (s *Service) furnish(ctx context.Context, create state.CreateHost, req wire.CreateHost) (_ state.CreateHost, err error) {
	if err := mayFurnish(grantOf(ctx), req); err != nil {
		return create, err
	}
	create.Env, err = s.newVariables(create.App, req.Env, req.Secrets)
	if err != nil {
		return create, err
	}
	if err := mayChangeEnv(ctx, s.Cluster.State(), create.App, nil, create.Env, nil); err != nil {
		return create, err
	}
	if len(req.Aliases) > claim.MaxAliases {
		return create, fault.New(fault.TooLarge, "a host may have at most %d aliases", claim.MaxAliases)
	}
	for _, spelling := range req.Aliases {
		alias, err := names.Host(spelling)
		if err != nil {
			return create, err
		}
		create.Aliases = append(create.Aliases, alias)
	}
	create.Labels, err = claim.NewLabels(req.Labels)
	if err != nil {
		return create, err
	}
	create.Settings, _, err = parseSettings(req.Settings)
	return create, err
}

// mayFurnish refuses to give a new host what the token could not give an existing one.
func mayFurnish(grant access.Grant, req wire.CreateHost) error {
	if len(req.Env)+len(req.Secrets) > 0 {
		if err := grant.May(access.SetVariables); err != nil {
			return err
		}
	}
	if len(req.Aliases)+len(req.Labels) > 0 || req.Settings != (wire.Settings{}) {
		return grant.May(access.Configure)
	}
	return nil
}

// created waits for a host's record to reach the store.
func (s *Service) created(ctx context.Context, name string) (wire.Host, error) {
	var c *claim.Claim
	_, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		var known bool
		c, known = now.Claim(name)
		if !known {
			return true
		}
		_, creating := c.Transition.(claim.Creating)
		return !creating
	})
	switch {
	case err != nil:
		return wire.Host{}, fault.New(fault.Timeout, "the record of %s has not reached the store yet, and the create continues; see: torpor host show %[1]s", name)
	case c == nil:
		return wire.Host{}, fault.New(fault.StoreUnavailable, "%s was not created, because its record could not be written to the store", name)
	}
	return s.view(ctx, c), nil
}

// Host implements api.Backend.
func (s *Service) Host(ctx context.Context, name string) (wire.Host, error) {
	c, err := s.resolve(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	seen := s.Actors.Describe(ctx, c)[0]
	if seen.Failure.Reason == "" {
		seen.Failure = s.storedFailure(ctx, c, seen)
	}
	return s.viewAs(ctx, c, seen), nil
}

// DeleteHost implements api.Backend.
func (s *Service) DeleteHost(ctx context.Context, name string, req wire.DeleteHost, detach bool) error {
	c, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	ref := state.HostRef{Name: c.Name, Incarnation: cmp.Or(req.Incarnation, c.Incarnation)}
	return s.enqueue(ctx, state.Enqueue{Host: ref, Action: queue.Destroy, Purge: req.Purge, IfUnused: req.IfUnused}, detach)
}

// Logs implements api.Backend.
func (s *Service) Logs(ctx context.Context, name string, query wire.LogQuery, emit func([]wire.LogLine) error) error {
	c, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	return s.Local.ReadLog(ctx, state.RefOf(c), query.Tail, query.Follow, func(lines []hostlog.Line) error {
		views := make([]wire.LogLine, len(lines))
		for i, line := range lines {
			views[i] = wire.LogLine(line)
		}
		return emit(views)
	})
}
