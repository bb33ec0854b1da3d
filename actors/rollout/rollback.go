package rollout

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"torpor/actors/internal/commit"
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
)

// keptAtOnce is how many hosts that keep their data go back in one command.
const keptAtOnce = 500

// planReturn takes the next hosts back from a build that is withdrawn. Those that need the store go a few at a time.
func (s scheduler) planReturn(ctx context.Context) error {
	now, slots := s.cluster.State(), 1
	app, _ := now.App(s.app)
	if build, ok := now.Build(app.Rollout.Build); ok {
		slots = max(build.Config.Rollout.Concurrency, 1)
	}
	left := slices.Collect(now.Returning(s.app))
	for _, c := range left {
		if _, restoring := c.Transition.(claim.Restoring); restoring {
			slots--
		}
	}
	cmd := state.Revert{ID: ident.New()}
	var compared []*claim.Claim
	for _, c := range left {
		switch {
		case c.Transition != nil || len(cmd.Returns) == keptAtOnce || c.Return != claim.KeepData && slots <= 0:
		case c.Return == claim.KeepData:
			cmd.Returns = append(cmd.Returns, state.Return{Host: state.RefOf(c), Asked: c.Return, Way: c.Return})
		default:
			slots--
			compared = append(compared, c)
		}
	}
	returns := make([]state.Return, len(compared))
	var group errgroup.Group
	for i, c := range compared {
		group.Go(func() (err error) {
			returns[i], err = s.wayBack(ctx, c)
			return err
		})
	}
	err := group.Wait()
	cmd.Returns = append(cmd.Returns, slices.DeleteFunc(returns, func(r state.Return) bool { return r.Way == "" })...)
	if len(cmd.Returns) > 0 {
		return commit.Do(ctx, s.cluster, cmd)
	}
	if err == nil {
		s.awaitBriefly(ctx, func(later *state.State) bool { return later != now })
	}
	return err
}

func (s scheduler) wayBack(ctx context.Context, c *claim.Claim) (state.Return, error) {
	back := state.Return{Host: state.RefOf(c), Asked: c.Return, Way: c.Return}
	last := c.Last
	switch {
	case c.Return != claim.IfUnchanged || last == nil || last.Build != c.BoundTo:
	case last.Overlap:
		back.Way = claim.KeepData
	default:
		same, err := s.hosts.Revertible(ctx, back.Host, last.Point)
		if err != nil {
			return state.Return{}, err
		}
		if same {
			back.Way = claim.KeepData
		}
	}
	return back, nil
}
