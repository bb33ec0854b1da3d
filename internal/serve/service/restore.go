package service

import (
	"context"
	"fmt"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/history"
)

// Restore implements api.Backend.
func (s *Service) Restore(ctx context.Context, name, incarnation string, req wire.Restore, detach bool) (wire.Restored, error) {
	c, deleted, err := s.findStored(ctx, name, incarnation)
	if err != nil {
		return wire.Restored{}, err
	}
	if deleted && req.As == "" {
		return wire.Restored{}, fault.New(fault.NotFound, "that host was deleted, so it can only be restored as a new one; run: torpor host restore %s --incarnation %s --as NEW", c.Name, c.Incarnation)
	}
	chosen, err := s.choose(ctx, c, wire.PointChoice{Point: req.Point, At: req.At})
	switch {
	case err != nil:
		return wire.Restored{}, err
	case req.As != "":
		return s.restoreAs(ctx, c, deleted, chosen, req.As)
	case chosen.Epoch == 0:
		return wire.Restored{}, fault.New(fault.Invalid, "say which point to restore, by its id or by a time")
	}
	result := wire.Restored{Point: pointView(chosen)}
	begin := state.BeginRestore{Host: state.RefOf(c), ID: ident.New(), Point: chosen.Position}
	if _, err := s.Cluster.Propose(ctx, begin); err != nil {
		return result, err
	}
	if !detach {
		result.Replaced, err = s.awaitRestore(ctx, begin)
		if err != nil {
			return result, err
		}
	}
	result.Host = s.view(ctx, c)
	return result, nil
}

// awaitRestore returns the id of the point that the restore replaced.
func (s *Service) awaitRestore(ctx context.Context, begun state.BeginRestore) (string, error) {
	name := begun.Host.Name
	c, err := s.awaitEnd(ctx, begun.Host, begun.ID, "restore")
	if err != nil {
		return "", err
	}
	if c.GivenUp != "" {
		return "", fault.New(fault.DataDamaged, "%s was not restored, and keeps its data: %s", name, c.GivenUp)
	}
	if err := s.Actors.Ask(ctx, begun.Host, lifecycle.Asked{Goal: lifecycle.Finish}, false); err != nil {
		return "", err
	}
	points, err := s.Data.Points(ctx, c)
	if replaced, found := lastBefore(points, c.Source.Epoch); found {
		return replaced.String(), nil
	}
	return "", err
}

func (s *Service) restoreAs(ctx context.Context, c *claim.Claim, deleted bool, chosen history.Listed, name string) (wire.Restored, error) {
	create, _, err := s.planCreate(ctx, wire.CreateHost{Name: name, App: c.App, Region: c.Region}, "")
	if err != nil {
		return wire.Restored{}, err
	}
	create, warnings := inherit(create, c, deleted)
	after, from, err := s.Data.Copy(ctx, c, chosen.Position, create)
	if err != nil {
		return wire.Restored{}, err
	}
	if copied, err := after.Find(create.Host); err == nil && !copied.BoundTo.IsZero() {
		warnings = append(warnings, fmt.Sprintf("%s is held to build %.12s, which wrote that data and which its app does not run; see: torpor rollout status %s",
			copied.Name, copied.BoundTo, names.ShortApp(c.App)))
	}
	chosen.Position, chosen.Time = from.Position, from.Time
	view, err := s.created(ctx, create.Host.Name)
	return wire.Restored{Host: view, Point: pointView(chosen), Warnings: warnings}, err
}

// inherit gives a copy the variables, labels and settings that its original has now, and says what it cannot give.
func inherit(create state.CreateHost, original *claim.Claim, deleted bool) (_ state.CreateHost, warnings []string) {
	create.Env, create.Labels, create.Settings = original.Env, original.Labels, original.Overrides()
	switch {
	case deleted:
		warnings = append(warnings, fmt.Sprintf("a delete erases a host's own variables, secrets, labels and settings, so %s has none that %s may have had; "+
			"see: torpor env set --host %[1]s, and torpor host set %[1]s", create.Host.Name, original.Name))
	case original.EnvError != "":
		create.Env = original.GoodEnv
		warnings = append(warnings, fmt.Sprintf("the newest variables of %s failed, so %s has the last ones that passed", original.Name, create.Host.Name))
	}
	return create, warnings
}
