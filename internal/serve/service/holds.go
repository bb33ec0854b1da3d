package service

import (
	"context"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// listedHolds bounds the holds in an app's JSON. Its report has them all.
const listedHolds = 100

// holdsView lists first the hosts whose swap waits in the queue, since their blockers link here.
func holdsView(now *state.State, app state.App, flagged []*claim.Claim) (listed []wire.Hold, total int) {
	var waiting, others []wire.Hold
	for _, c := range flagged {
		if c.Hold == "" {
			continue
		}
		hold := wire.Hold{Host: c.Name, Manual: c.Hold == claim.EveryRollout, Build: c.Base().Content(), Released: !c.HoldsBack(app.Newest())}
		hold.Waiting = !hold.Released && now.HasStep(app, c)
		if hold.Waiting {
			waiting = append(waiting, hold)
		} else {
			others = append(others, hold)
		}
	}
	all := slices.Concat(waiting, others)
	return all[:min(len(all), listedHolds)], len(all)
}

// Hold implements api.Backend.
func (s *Service) Hold(ctx context.Context, app string, req wire.HoldStep) (wire.Host, error) {
	c, err := s.hostOf(ctx, app, req.Host)
	if err != nil {
		return wire.Host{}, err
	}
	hold := state.HoldHost{Host: state.RefOf(c), Hold: claim.Once}
	if req.Manual {
		hold.Hold = claim.EveryRollout
	}
	return s.changeRecord(ctx, c, hold)
}

// Release implements api.Backend.
func (s *Service) Release(ctx context.Context, app string, req wire.ReleaseStep, detach bool) (wire.Host, error) {
	c, err := s.hostOf(ctx, app, req.Host)
	if err != nil {
		return wire.Host{}, err
	}
	key := ident.New()
	return s.proposeSwap(ctx, c, state.ReleaseHost{Host: state.RefOf(c), ForGood: req.ForGood, Key: key}, key, detach)
}

func (s *Service) hostOf(ctx context.Context, spelling, name string) (*claim.Claim, error) {
	app, err := findApp(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return nil, err
	}
	return s.findIn(ctx, app, name)
}
