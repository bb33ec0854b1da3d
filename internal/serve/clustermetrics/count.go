package clustermetrics

import (
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

const (
	noNode = "no-node"
	paused = "paused"

	usable   = "usable"
	unusable = "unusable"

	operation  = "operation"
	transition = "transition"
	duty       = "duty"
)

// tally has a gauge's values by their label.
type tally map[string]float64

// count is one reading of the whole state.
type count struct {
	at                                              time.Time
	rows, scheduledCalls, halted, failedHosts       int
	down, rollouts, operations, transitions, duties tally
	ages, standbys                                  tally
	builds                                          int
	buildBytes                                      int64
	// since dates each piece of work by the first count that saw it, since the state does not.
	since map[work]time.Time
}

// work names one operation, transition or duty.
type work struct {
	kind, incarnation string
	number            uint64
	name              string
}

func (last count) next(s *state.State, at time.Time) count {
	n := count{
		at: at, rows: s.HostCount(), since: map[work]time.Time{},
		rollouts: tally{}, operations: tally{}, transitions: tally{}, duties: tally{}, ages: tally{},
	}
	n.down, n.standbys = countHosts(s)
	n.builds, n.buildBytes = countBuilds(s)
	see := func(w work) {
		since, seen := last.since[w]
		if !seen {
			since = at
		}
		n.since[w], n.ages[w.kind] = since, max(n.ages[w.kind], at.Sub(since).Seconds())
	}
	for app := range s.Apps() {
		n.rows++
		n.failedHosts += len(s.FailedHosts(app))
		if _, halted := app.Halt(); halted {
			n.halted++
		}
		if app.Rollout.Active() && s.AwaitsOperator(app) {
			n.rollouts[paused]++
		} else if app.Rollout.Phase != "" {
			n.rollouts[string(app.Rollout.Phase)]++
		}
	}
	for op := range s.LiveOperations() {
		// A waiting operation is not stuck: it may wait, for a window or an operator.
		n.operations[string(op.State)]++
		if op.Started() {
			see(work{kind: operation, number: op.ID})
		}
	}
	for c := range s.Pending() {
		if c.Transition != nil {
			n.transitions[c.Transition.Kind()]++
			see(work{kind: transition, incarnation: c.Incarnation, name: c.TransitionFence().Owner})
		}
		for _, owed := range c.Duties {
			n.duties[string(owed.Kind)]++
			see(work{kind: duty, incarnation: c.Incarnation, number: owed.Since})
		}
	}
	for range s.ScheduledCalls() {
		n.scheduledCalls++
	}
	return n
}

// countBuilds counts a build once, however many sets of variables it has run with.
func countBuilds(s *state.State) (count int, bytes int64) {
	seen := map[string]bool{}
	for build := range s.Builds() {
		if content := build.ID.Content(); !seen[content] {
			seen[content] = true
			bytes += build.Bytes
		}
	}
	return len(seen), bytes
}

// countHosts is the one pass over all claims.
func countHosts(s *state.State) (down, standbys tally) {
	served := map[string]bool{}
	for node := range s.Nodes() {
		served[node.Region] = served[node.Region] || s.Eligible(node)
	}
	down, standbys = tally{}, tally{}
	suspect := s.Suspects()
	for c := range s.Claims("") {
		reason := ""
		if suspect(c) {
			reason = refusalOf(s, c)
		}
		if reason == "" && !served[c.Region] {
			if _, lost := s.Loss(c); lost {
				reason = noNode
			}
		}
		if reason != "" && !c.Leaving() {
			down[reason]++
		}
		if c.Standby != "" && !c.Leaving() {
			standbys[standbyStateOf(s, c)]++
		}
	}
	return down, standbys
}

func standbyStateOf(s *state.State, c *claim.Claim) string {
	if _, could := s.Standby(c); could {
		return usable
	}
	return unusable
}

// refusalOf returns the word with which any holder would refuse to wake a host, if there is one.
func refusalOf(s *state.State, c *claim.Claim) string {
	denial, _ := s.Denial(c)
	if denial == "" && s.Start(c, true).Withheld {
		return lifecycle.HeldDown
	}
	return string(denial)
}
