package service

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"torpor/actors/host"
	"torpor/actors/router"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// countedStates lacks stored: only a sleeper's record tells it from asleep, and a census reads no sound sleeper's.
var countedStates = []string{
	"creating", "restoring", "asleep", "waking", "awake", "frozen", "hibernated", "working", "stopping", "down", "deleting", router.Unreachable,
}

// condition is a host's state and its problem, if it has one.
type condition struct{ state, problem string }

// closed reports whether the host is down only because an operator has stopped or fenced it.
func (c condition) closed() bool { return c.state == lifecycle.Down && c.problem == "" }

// The conditions of the hosts of which nothing else is known.
var (
	sleeping    = condition{state: string(lifecycle.Asleep)}
	unreachable = condition{state: router.Unreachable, problem: router.Unreachable}
)

// census tells every host's condition, at the cost of one call to each node. It looks at no plain sleeper.
type census struct {
	silent []string
	// exceptions has the hosts that may differ from the usual ones of their node.
	exceptions map[*claim.Claim]condition
	wakes      []host.TimedWake
}

func (s *Service) census(ctx context.Context, now *state.State) census {
	found, silent := s.Actors.Census(ctx)
	taken := census{silent: silent, exceptions: map[*claim.Claim]condition{}, wakes: found.Wakes}
	note := func(c *claim.Claim, seen host.Description) {
		seen.Data.Local = true // so that stored counts as asleep
		taken.exceptions[c] = condition{stateOf(c, seen), problemOf(now, c, seen)}
	}
	for _, claims := range mayBeDenied(now) {
		for c := range claims {
			denial, _ := now.Denial(c)
			status := lifecycle.Describe(lifecycle.Record{}, lifecycle.Plan{Denial: denial, Withheld: now.Start(c, true).Withheld})
			if taken.usual(c.Holder.Node) == unreachable {
				status = lifecycle.Status{State: router.Unreachable}
			}
			note(c, host.Description{State: status.State, Reason: status.Reason, Data: host.DataStatus{Healthy: true}})
		}
	}
	for _, counted := range found.Hosts {
		if c, err := now.Find(counted.Host); err == nil {
			note(c, counted.Description)
		}
	}
	return taken
}

// mayBeDenied returns the hosts whose claim or app may keep them from being plain sleepers.
func mayBeDenied(now *state.State) []iter.Seq[*claim.Claim] {
	all := []iter.Seq[*claim.Claim]{now.Flagged(), now.InTransition()}
	for app := range now.Apps() {
		all = append(all, slices.Values(now.FailedHosts(app)))
		if !app.HasStartableBuild() {
			all = append(all, now.ClaimsOf(app.Name, ""))
		}
	}
	return all
}

func (t census) usual(node string) condition {
	if slices.Contains(t.silent, node) {
		return unreachable
	}
	return sleeping
}

func (t census) of(c *claim.Claim) condition {
	if is, excepted := t.exceptions[c]; excepted {
		return is
	}
	return t.usual(c.Holder.Node)
}

// candidates yields, in name order, at least the claims after the given name whose condition fits.
func (t census) candidates(now *state.State, after string, fits func(condition) bool) iter.Seq[*claim.Claim] {
	if fits(sleeping) || len(t.silent) > 0 && fits(unreachable) {
		return now.Claims(after)
	}
	claims := slices.DeleteFunc(slices.Collect(maps.Keys(t.exceptions)), func(c *claim.Claim) bool { return c.Name <= after || !fits(t.exceptions[c]) })
	slices.SortFunc(claims, func(a, b *claim.Claim) int { return strings.Compare(a.Name, b.Name) })
	return slices.Values(claims)
}
