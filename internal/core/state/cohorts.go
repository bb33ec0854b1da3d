package state

import (
	"iter"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
)

// Cohort counts the hosts of one app on one node that last passed with the same build.
type Cohort struct {
	App, Node string
	Good      buildid.ID
	Hosts     int
}

// Cohorts counts every host, without a look at any.
func (s *State) Cohorts() iter.Seq[Cohort] { return s.cohorts.all() }

func (s *State) cohortsOf(app string) iter.Seq[Cohort] {
	return func(yield func(Cohort) bool) {
		for cohort := range s.cohorts.from(app + "\x00") {
			if cohort.App != app || !yield(cohort) {
				return
			}
		}
	}
}

// Flagged yields the claims that are stopped, fenced, pinned, under a rollout hold, bound to a build, out of restarts, or have failed with their variables.
func (s *State) Flagged() iter.Seq[*claim.Claim] { return s.claimsNamedIn(s.flagged) }

func flagged(c *claim.Claim) bool {
	if c == nil {
		return false
	}
	byOperator := c.Stopped || c.Fence.Raised() || !c.Pin.IsZero() || c.Hold != ""
	byFailure := !c.BoundTo.IsZero() || c.Exhausted || c.EnvError != ""
	return byOperator || byFailure
}

// cohortOf returns the zero value for no claim.
func cohortOf(c *claim.Claim) Cohort {
	if c == nil {
		return Cohort{}
	}
	return Cohort{App: c.App, Node: c.Holder.Node, Good: c.Good}
}

// recount follows the change of a claim. One side is nil if the host is new, or gone.
func (s *State) recount(name string, was, is *claim.Claim) {
	if left, joined := cohortOf(was), cohortOf(is); left != joined {
		s.countCohort(left, -1)
		s.countCohort(joined, 1)
	}
	s.recountStandbys(was, is)
	if before, after := flagged(was), flagged(is); after && !before {
		s.flagged.put(name, struct{}{})
	} else if before && !after {
		s.flagged.remove(name)
	}
}

func (s *State) countCohort(cohort Cohort, by int) {
	if cohort == (Cohort{}) {
		return
	}
	key := cohort.App + "\x00" + cohort.Node + "\x00" + cohort.Good.String()
	old, _ := s.cohorts.get(key)
	cohort.Hosts = old.Hosts + by
	if cohort.Hosts > 0 {
		s.cohorts.put(key, cohort)
	} else {
		s.cohorts.remove(key)
	}
}
