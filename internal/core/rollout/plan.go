package rollout

import (
	"iter"

	"torpor/internal/core/claim"
)

// Running is a host that is waking or awake, and the build it runs.
type Running struct {
	Claim *claim.Claim
	Build string
}

// Next returns the hosts to swap now, at most limit of them; none means that
// the rollout is finished. The app's other hosts are read only when the build
// must be tried and no running host can take it, so sleepers cost nothing.
func (r Rollout) Next(running []Running, all iter.Seq[*claim.Claim], skipped map[string]bool, limit int) []*claim.Claim {
	eligible := func(c *claim.Claim) bool {
		_, err := c.BeginSwap(r.ID, r.Build)
		return err == nil && !skipped[c.Incarnation]
	}
	if r.Phase == Trying {
		limit = 1
	}
	var next []*claim.Claim
	for _, host := range running {
		if len(next) < limit && eligible(host.Claim) && (r.Phase == Trying || host.Build != r.Build) {
			next = append(next, host.Claim)
		}
	}
	if len(next) > 0 || r.Phase != Trying {
		return next
	}
	for c := range all {
		if eligible(c) {
			return []*claim.Claim{c}
		}
	}
	return nil
}
