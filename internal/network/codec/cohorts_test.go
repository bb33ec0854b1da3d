package codec

import (
	"maps"
	"slices"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// checkCohorts compares what the state keeps count of with a count of its claims.
func checkCohorts(t *rapid.T, s *state.State) {
	counted, kept := map[state.Cohort]int{}, map[state.Cohort]int{}
	var flagged []*claim.Claim
	for c := range s.Claims("") {
		counted[state.Cohort{App: c.App, Node: c.Holder.Node, Good: c.Good}]++
		if c.Stopped || c.Exhausted || c.Fence.Raised() || !c.Pin.IsZero() || c.Hold != "" || !c.BoundTo.IsZero() || c.EnvError != "" {
			flagged = append(flagged, c)
		}
	}
	for cohort := range s.Cohorts() {
		kept[state.Cohort{App: cohort.App, Node: cohort.Node, Good: cohort.Good}] = cohort.Hosts
	}
	if got := slices.Collect(s.Flagged()); !maps.Equal(kept, counted) || !slices.Equal(got, flagged) {
		t.Fatalf("the state has the cohorts %v and %d flagged hosts; its claims make %v and %d", kept, len(got), counted, len(flagged))
	}
}
