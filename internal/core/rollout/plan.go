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
	// Swaps lists the awake hosts that need a place in the queue.
	Swaps []*claim.Claim
}

// Next plans for a rollout. awake lists the awake hosts that run something else
// and have no place in the queue. The app's other hosts are read only when no
// awake one can be the canary, so sleepers cost nothing. A last resort, such as a host
// that waits for an operator, is the canary only if no other can be. A risky
// host may fail through no fault of the build, and comes just before those.
func (r Rollout) Next(first *claim.Claim, awake []*claim.Claim, all iter.Seq[*claim.Claim], lastResort, risky func(*claim.Claim) bool) (step Step) {
	eligible := func(c *claim.Claim) bool {
		return c != nil && c.TakesBuilds() && !slices.Contains(r.Skipped, c.Incarnation)
	}
	step.Swaps = slices.DeleteFunc(slices.Clone(awake), func(c *claim.Claim) bool { return !eligible(c) })
	if r.Phase != Trying || r.Canary != "" {
		return step
	}
	if len(r.Skipped) >= canaryTries && r.Reason != "" {
		return Step{}
	}
	free := func(c *claim.Claim) bool { return eligible(c) && !lastResort(c) }
	if free(first) {
		step.Canary = first
	} else {
		step.Canary = canary(step.Swaps, all, func(c *claim.Claim) bool { return free(c) && !risky(c) })
	}
	if step.Canary == nil {
		step.Canary = canary(step.Swaps, all, free)
	}
	if step.Canary == nil {
		step.Canary = sleeper(all, eligible)
	}
	step.Swaps = slices.DeleteFunc(step.Swaps, func(c *claim.Claim) bool { return step.Canary != nil && c.Name == step.Canary.Name })
	return step
}

// canary returns the best of the hosts that fit, or nil if none does.
func canary(awake []*claim.Claim, all iter.Seq[*claim.Claim], fits func(*claim.Claim) bool) *claim.Claim {
	// A host that is bound to a failed build needs the new build, and has the least to lose.
	bound := slices.IndexFunc(awake, func(c *claim.Claim) bool { return fits(c) && !c.BoundTo.IsZero() })
	if anyAwake := slices.IndexFunc(awake, fits); anyAwake >= 0 {
		return awake[max(bound, anyAwake)]
	}
	return sleeper(all, fits)
}

// sleeperSearch bounds the search for a sleeper that has data, which tells more of a build than one that never woke.
const sleeperSearch = 100

func sleeper(all iter.Seq[*claim.Claim], eligible func(*claim.Claim) bool) (best *claim.Claim) {
	seen := 0
	for c := range all {
		if !eligible(c) {
			continue
		}
		if !c.Good.IsZero() {
			return c
		}
		if best == nil {
			best = c
		}
		seen++
		if seen == sleeperSearch {
			break
		}
	}
	return best
}
