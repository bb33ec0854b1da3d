package service

import (
	"cmp"
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
	"torpor/internal/system/hostlog"
	"torpor/internal/system/ident"
)

// maxLabel bounds text that a caller chooses and every node then keeps in memory.
const maxLabel = 255

func (s *Service) find(spelling string) (*claim.Claim, error) {
	name, err := names.Host(spelling)
	if err != nil {
		return nil, err
	}
	c, ok := s.Cluster.State().Claim(name)
	if !ok {
		return nil, state.NoHost(name)
	}
	return c, nil
}

// CreateHost implements api.Backend.
func (s *Service) CreateHost(ctx context.Context, req wire.CreateHost, key string) (wire.Host, error) {
	create, err := createCommand(req, key)
	if err != nil {
		return wire.Host{}, err
	}
	after, err := s.Cluster.Propose(ctx, create)
	if err != nil {
		return wire.Host{}, err
	}
	return s.viewIn(ctx, after, create.Host.Name)
}

func createCommand(req wire.CreateHost, key string) (create state.CreateHost, err error) {
	create = state.CreateHost{Host: state.HostRef{Incarnation: ident.New()}, Region: req.Region, Node: req.Node, Key: key}
	if create.Host.Name, err = names.Host(req.Name); err != nil {
		return create, err
	}
	if len(key) > maxLabel {
		return create, fault.New(fault.Invalid, "an idempotency key may have at most %d bytes", maxLabel)
	}
	create.App, err = names.App(req.App)
	return create, err
}

func (s *Service) viewIn(ctx context.Context, now *state.State, name string) (wire.Host, error) {
	c, ok := now.Claim(name)
	if !ok {
		return wire.Host{}, state.NoHost(name)
	}
	return s.view(ctx, c)
}

// Hosts implements api.Backend.
func (s *Service) Hosts(ctx context.Context, query wire.HostQuery) (wire.HostPage, error) {
	now := s.Cluster.State()
	claims := now.Claims(query.After)
	if query.App != "" {
		app, err := findApp(now, query.App)
		if err != nil {
			return wire.HostPage{}, err
		}
		claims = now.ClaimsOf(app.Name, query.After)
	}
	page := wire.HostPage{Hosts: []wire.Host{}}
	for c := range claims {
		if count := len(page.Hosts); count > 0 && count == query.Limit {
			page.Next = page.Hosts[count-1].Name
			break
		}
		view, err := s.view(ctx, c)
		if err != nil {
			return wire.HostPage{}, err
		}
		page.Hosts = append(page.Hosts, view)
	}
	return page, nil
}

// Host implements api.Backend.
func (s *Service) Host(ctx context.Context, name string) (wire.Host, error) {
	c, err := s.find(name)
	if err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, c)
}

func (s *Service) view(ctx context.Context, c *claim.Claim) (wire.Host, error) {
	status, err := s.Actors.Status(ctx, c)
	if err != nil {
		return wire.Host{}, err
	}
	now := s.Cluster.State()
	if newer, err := now.Find(state.RefOf(c)); err == nil {
		c = newer
	}
	account, _ := names.SplitApp(c.App)
	view := wire.Host{
		Name: c.Name, Account: account, App: names.ShortApp(c.App), Incarnation: c.Incarnation,
		Node: c.Holder.Node, Region: c.Region, State: status.State, Reason: status.Reason,
		GoodBuild: c.Good, Stopped: c.Stopped, Fenced: c.Fence.Held(), StopUncertain: status.Uncertain,
		PID: status.PID, InFlight: status.InFlight, Waiting: status.Waiting, CreatedAt: c.CreatedAt,
	}
	if installed, ok := now.Installed(c); ok {
		view.Build = cmp.Or(status.Running, installed.ID)
	}
	if c.Transition != nil {
		view.Transition = c.Transition.Kind()
	}
	s.addData(&view, c)
	if c.Leaving() {
		view.State = "deleting"
	}
	if view.Fenced {
		view.Fence = &wire.Fence{Generation: c.Fence.Generation, Owner: c.Fence.Owner}
	}
	if f := status.Failure; f.Reason != "" {
		view.LastFailure = &wire.Failure{Reason: string(f.Reason), Message: f.Message, Build: f.Build, At: f.At.UTC()}
	}
	return view, nil
}

// DeleteHost implements api.Backend.
func (s *Service) DeleteHost(ctx context.Context, name string, req wire.DeleteHost, detach bool) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	ref := state.HostRef{Name: c.Name, Incarnation: cmp.Or(req.Incarnation, c.Incarnation)}
	if _, err := s.Cluster.Propose(ctx, state.BeginDelete{Host: ref, ID: ident.New(), Purge: req.Purge, IfUnused: req.IfUnused}); err != nil || detach {
		return err
	}
	gone := func(now *state.State) bool {
		_, err := now.Find(ref)
		return err != nil
	}
	if _, err := s.Cluster.Await(ctx, gone); err != nil {
		return fault.New(fault.Timeout, "%s is not deleted yet, and the delete goes on; see: torpor host show %[1]s", c.Name)
	}
	return nil
}

// Logs implements api.Backend.
func (s *Service) Logs(ctx context.Context, name string, query wire.LogQuery, emit func([]wire.LogLine) error) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return s.Actors.ReadLog(ctx, state.RefOf(c), query.Tail, query.Follow, func(lines []hostlog.Line) error {
		views := make([]wire.LogLine, len(lines))
		for i, line := range lines {
			views[i] = wire.LogLine(line)
		}
		return emit(views)
	})
}
