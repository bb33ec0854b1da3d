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
	ages                                            tally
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
		down: hostsDownIn(s), rollouts: tally{}, operations: tally{}, transitions: tally{}, duties: tally{}, ages: tally{},
	}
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

func hostsDownIn(s *state.State) tally {
	served := map[string]bool{}
	for node := range s.Nodes() {
		served[node.Region] = served[node.Region] || s.Eligible(node)
	}
	down, suspect := tally{}, s.Suspects()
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
	}
	return down
}

// refusalOf returns the word with which any holder would refuse to wake a host, if there is one.
func refusalOf(s *state.State, c *claim.Claim) string {
	denial, _ := s.Denial(c)
	if denial == "" && s.Start(c, true).Withheld {
		return lifecycle.HeldDown
	}
	return string(denial)
}
