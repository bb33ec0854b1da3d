package rollout

import (
	"iter"
	"slices"

	"torpor/internal/core/claim"
)

// canaryTries is how many hosts may fail to be the canary, for reasons of their own, before the rollout gives up.
const canaryTries = 3

// Step is what a scheduler should commit next. With no host in it, the phase is over.
type Step struct {
	Canary *claim.Claim
	// Swaps holds the awake hosts that need a place in the queue.
	Swaps []*claim.Claim
}

// Next plans for a rollout. awake holds the awake hosts that run something else
// and have no place in the queue. The app's other hosts are read only when no
// awake one can be the canary, so sleepers cost nothing.
func (r Rollout) Next(first *claim.Claim, awake []*claim.Claim, all iter.Seq[*claim.Claim]) (step Step) {
	eligible := func(c *claim.Claim) bool {
		return c != nil && !c.Leaving() && !c.Fence.Held() && !c.Stopped && c.Pin == "" && !slices.Contains(r.Skipped, c.Incarnation)
	}
	step.Swaps = slices.DeleteFunc(slices.Clone(awake), func(c *claim.Claim) bool { return !eligible(c) })
	if r.Phase != Trying || r.Canary != "" {
		return step
	}
	if len(r.Skipped) >= canaryTries && r.Reason != "" {
		return Step{}
	}
	// A host that a failed build holds is the one that needs the new build, and has the least to lose.
	if held := slices.IndexFunc(step.Swaps, func(c *claim.Claim) bool { return c.Held != "" }); eligible(first) {
		step.Canary = first
	} else if len(step.Swaps) > 0 {
		step.Canary = step.Swaps[max(held, 0)]
	} else {
		step.Canary = sleeper(all, eligible)
	}
	step.Swaps = slices.DeleteFunc(step.Swaps, func(c *claim.Claim) bool { return step.Canary != nil && c.Name == step.Canary.Name })
	return step
}

// sleeperSearch bounds the search for a sleeper that has data, which tells more of a build than one that never woke.
const sleeperSearch = 100

func sleeper(all iter.Seq[*claim.Claim], eligible func(*claim.Claim) bool) (best *claim.Claim) {
	seen := 0
	for c := range all {
		if !eligible(c) {
			continue
		}
		if c.Good != "" {
			return c
		}
		if best == nil {
			best = c
		}
		if seen++; seen == sleeperSearch {
			break
		}
	}
	return best
}
