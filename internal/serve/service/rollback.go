package service

import (
	"cmp"
	"context"
	"slices"

	"torpor/internal/core/access"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

func wayBack(ctx context.Context, data string, dryRun bool) (claim.Way, error) {
	way := claim.Way(data)
	if way != "" && way != claim.WithData && way != claim.KeepData {
		return way, fault.New(fault.Invalid, "data is with-data or keep-data, not %.40q", data)
	}
	// Whoever may deploy may withdraw a build, but not set customers' writes aside.
	if err := grantOf(ctx).May(access.Manage); err != nil && way == claim.WithData && !dryRun {
		return way, err
	}
	return cmp.Or(way, claim.IfUnchanged), nil
}

// rollbackBuilds returns what a rollback of an app would withdraw and go back to, or why it would be refused.
func rollbackBuilds(now *state.State, app state.App) (from, to buildid.ID, err error) {
	from, to, err = now.RollbackBuilds(app)
	if err == nil {
		err = refuseOldVariables(now, to, app.Build)
	}
	// The log refuses this too, but not while a member runs the first release.
	withdrawsUnpassed := app.Rollout.Build != app.Build && app.Rollout.Phase != rollout.RollingBack && app.Rollout.Phase != rollout.RolledBack
	if err == nil && withdrawsUnpassed {
		err = now.RefuseEarlierSecrets(app)
	}
	return from, to, err
}

// Rollback implements api.Backend.
func (s *Service) Rollback(ctx context.Context, spelling string, req wire.Rollback, detach bool) (wire.RolledBack, error) {
	way, err := wayBack(ctx, req.Data, req.DryRun)
	if err != nil {
		return wire.RolledBack{}, err
	}
	now := s.Cluster.State()
	app, err := findApp(ctx, now, spelling)
	if err != nil {
		return wire.RolledBack{}, err
	}
	if err := refuseLaterRollout(app, req.IfRollout); err != nil {
		return wire.RolledBack{}, err
	}
	from, to, err := rollbackBuilds(now, app)
	if err != nil {
		return wire.RolledBack{}, err
	}
	result := wire.RolledBack{From: from.Content(), To: to.Content(), Hosts: s.reachedBy(ctx, app.Name, from, to)}
	if withdrawn, known := now.Build(from); known && from.SameContent(to) {
		kept, _ := now.Build(to)
		result.Variables = claim.ChangedNames(kept.Env, withdrawn.Env)
	}
	if req.DryRun {
		return result, nil
	}
	cmd := state.Rollback{App: app.Name, ID: ident.New(), Build: from, Way: way}
	if _, err := s.Cluster.Propose(ctx, cmd); err != nil || detach {
		return result, err
	}
	after, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		app, _ := now.App(cmd.App)
		return app.Rollout.ID != cmd.ID || !app.Rollout.Active()
	})
	if err != nil {
		return result, fault.New(fault.Timeout, "the rollback is not over yet, and continues; see: torpor rollout status %s", names.ShortApp(app.Name))
	}
	for i, h := range result.Hosts {
		c, exists := after.Claim(h.Name)
		result.Hosts[i].Held = exists && after.Withdraws(from, to, c.BoundTo)
	}
	return result, nil
}

// reachedBy lists the hosts whose data belongs to a build that is withdrawn in favour of another.
func (s *Service) reachedBy(ctx context.Context, app string, from, to buildid.ID) (hosts []wire.HostRollback) {
	seen := s.processesOf(ctx, app)
	now := s.Cluster.State()
	for c := range now.ClaimsOf(app, "") {
		if !now.Withdraws(from, to, c.Base()) || !c.Pin.IsZero() {
			continue
		}
		line, upgrade := wire.HostRollback{Name: c.Name, TookWrites: true}, c.Last
		if c.Trial.Admitted() && c.Trial.Build != c.Trial.From && !now.Withdraws(from, to, c.Trial.From) {
			upgrade = c.Trial
		}
		if upgrade != nil && now.Withdraws(from, to, upgrade.Build) && !now.Withdraws(from, to, upgrade.From) && upgrade.Point.Epoch > 0 {
			saved := cmp.Or(seen.running[c.Incarnation].Saved, c.Source)
			line.Point = upgrade.Point.String()
			line.TookWrites = upgrade.Admitted() && (saved != upgrade.Opened || slices.Contains(seen.silent, c.Holder.Node))
		}
		hosts = append(hosts, line)
	}
	return hosts
}
