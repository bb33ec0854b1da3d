package service

import (
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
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
