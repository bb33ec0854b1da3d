package service

import (
	"context"
	"strconv"
	"strings"

	"torpor/internal/core/beta"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// maxTest bounds a beta's command, which every node keeps in memory.
const maxTest = 16 << 10

// StartBeta implements api.Backend.
func (s *Service) StartBeta(ctx context.Context, spelling string, req wire.NewBeta) (wire.Beta, error) {
	build, err := s.uploaded(ctx, spelling, req.Build, "")
	if err != nil {
		return wire.Beta{}, err
	}
	cmd := state.StartBeta{ID: ident.New(), Build: build, Plan: beta.Plan{Test: strings.TrimSpace(req.Test)}}
	if len(req.Test) > maxTest || strings.Contains(req.Test, "\x00") {
		return wire.Beta{}, fault.New(fault.Invalid, "the test must be a command of at most %d bytes, with no NUL character", maxTest)
	}
	if req.Soak != "" {
		cmd.Plan.Soak, err = config.ParseDuration(req.Soak)
		if err != nil {
			return wire.Beta{}, fault.New(fault.Invalid, "soak: %w", err)
		}
	}
	for _, name := range req.Hosts {
		c, err := s.find(ctx, name)
		if err != nil {
			return wire.Beta{}, err
		}
		cmd.Hosts = append(cmd.Hosts, state.RefOf(c))
	}
	return s.proposeBeta(ctx, build.Config.Name, cmd)
}

func (s *Service) proposeBeta(ctx context.Context, app string, cmd state.Command) (wire.Beta, error) {
	after, err := s.Cluster.Propose(ctx, cmd)
	if err != nil {
		return wire.Beta{}, err
	}
	return betaView(after, app)
}

// Beta implements api.Backend.
func (s *Service) Beta(ctx context.Context, spelling string) (wire.Beta, error) {
	name, err := appName(ctx, spelling)
	if err != nil {
		return wire.Beta{}, err
	}
	return betaView(s.Cluster.State(), name)
}

// PauseBeta implements api.Backend.
func (s *Service) PauseBeta(ctx context.Context, spelling string, paused bool) (wire.Beta, error) {
	app, err := findApp(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return wire.Beta{}, err
	}
	return s.proposeBeta(ctx, app.Name, state.PauseBeta{App: app.Name, Beta: app.Beta.ID, Paused: paused})
}

// PromoteBeta implements api.Backend.
func (s *Service) PromoteBeta(ctx context.Context, spelling string) (wire.Rollout, error) {
	app, err := findApp(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return wire.Rollout{}, err
	}
	return s.proposeRollout(ctx, app.Name, state.PromoteBeta{App: app.Name, Beta: app.Beta.ID, ID: ident.New()})
}

// CancelBeta implements api.Backend.
func (s *Service) CancelBeta(ctx context.Context, spelling string, req wire.CancelBeta, detach bool) (wire.Beta, error) {
	way, err := wayBack(ctx, req.Data, false)
	if err != nil {
		return wire.Beta{}, err
	}
	app, err := findApp(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return wire.Beta{}, err
	}
	view, err := s.proposeBeta(ctx, app.Name, state.CancelBeta{App: app.Name, Beta: app.Beta.ID, Way: way})
	if err != nil || detach {
		return view, err
	}
	after, err := s.Cluster.Await(ctx, func(now *state.State) bool { return !now.Returns(app.Name) })
	if err != nil {
		return view, fault.New(fault.Timeout, "the beta is cancelled, and its hosts are still going back; see: torpor beta status %s", view.App)
	}
	return betaView(after, app.Name)
}

func betaView(now *state.State, name string) (wire.Beta, error) {
	app, err := now.App(name)
	if err != nil {
		return wire.Beta{}, err
	}
	b := app.Beta
	if b.ID == "" {
		return wire.Beta{}, state.NoBeta(name)
	}
	view := wire.Beta{
		ID: b.ID, App: names.ShortApp(name), Build: b.Build.Content(), State: string(b.Phase), Paused: b.Paused,
		Plan: wire.BetaPlan{State: b.PlanState(), SoakSeconds: b.Plan.Soak.Seconds(), SoakEnds: optional(b.SoakEnds), Test: b.Plan.Test},
		Host: b.FailedOn, Reason: b.Reason, Message: b.Message, StartedAt: b.StartedAt,
	}
	for _, h := range b.Hosts {
		c, gone := now.Find(state.BetaRef(h))
		view.Hosts = append(view.Hosts, wire.BetaHost{
			Name: h.Name, State: string(h.Stage), Operation: strconv.FormatUint(h.Operation, 10), Held: gone == nil && now.Withdraws(b.Build, app.Build, c.BoundTo),
		})
	}
	return view, nil
}
