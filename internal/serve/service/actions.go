package service

import (
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// actionsOf lists the calls that would change a host as it is now.
func actionsOf(now *state.State, c *claim.Claim, start state.Start, hostState string) (actions []string) {
	denial, _ := now.Denial(c)
	mayStart := denial == "" && !start.Withheld
	runs := slices.Contains([]string{string(lifecycle.Waking), string(lifecycle.Awake), lifecycle.Frozen, lifecycle.Hibernated}, hostState)
	rests := slices.Contains([]string{string(lifecycle.Asleep), "stored", lifecycle.Down, lifecycle.Hibernated}, hostState)
	offer := func(action string, applies bool) {
		if applies && !c.Leaving() {
			actions = append(actions, action)
		}
	}
	offer(wire.ActionWake, rests && mayStart)
	offer(wire.ActionSleep, runs && denial == "" && !isAlwaysOn(c, start))
	offer(wire.ActionHibernate, hostState == string(lifecycle.Awake) || hostState == lifecycle.Frozen)
	offer(wire.ActionRestart, runs && mayStart)
	offer(wire.ActionStop, !c.Stopped)
	offer(wire.ActionStart, c.Stopped || denial == lifecycle.Exhausted)
	return actions
}

func isAlwaysOn(c *claim.Claim, start state.Start) bool {
	return start.Build != nil && c.Config(start.Build.Config).AlwaysOn()
}
