package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
	"torpor/internal/core/upkeep"
)

// vote returns what one of an operation's sources says of it.
func (s *State) vote(source queue.Source, op queue.Operation, app App, c *claim.Claim) queue.Vote {
	vote, m := queue.Vote{Source: source}, s.Maintenance()
	switch source.Kind {
	case queue.Beta:
		vote.Wants = source == app.betaSource() && app.Beta.Wants(c.Incarnation, op.ID) && c.TakesBuilds()
		if app.Beta.Paused {
			vote.Hold = app.betaBlocker(queue.Held, false, "the beta is paused; see: torpor beta resume %s", names.ShortApp(app.Name))
		}
	case queue.Rollout:
		vote.Wants, vote.Hold = source == app.rolloutSource() && app.Rollout.Carries() && c.TakesBuilds(), app.rolloutBlocker(c)
	case queue.Watchdog:
		vote.Wants, vote.Hold = !source.Closed && acceptsUpkeep(c), vetoBlocker(m.Policy.OfIncident(source.ID, m.Open()))
	case queue.Maintenance:
		vote.Wants, vote.Hold = acceptsUpkeep(c), vetoBlocker(m.Policy.OfJob(source.ID, m.Open()))
	}
	if !vote.Wants {
		vote.Hold = nil
	}
	return vote
}

func acceptsUpkeep(c *claim.Claim) bool { return !c.Leaving() && !c.Fence.Raised() }

func (a App) rolloutBlocker(c *claim.Claim) *queue.Blocker {
	short := names.ShortApp(a.Name)
	switch {
	case c.HoldsBack(a.Rollout.Build) && c.Hold == claim.EveryRollout:
		return a.blocker(queue.Held, false, "the host is left for manual release; see: torpor rollout release %s --host %s", short, c.Name)
	case c.HoldsBack(a.Rollout.Build):
		return a.blocker(queue.Held, false, "the host's step is held; see: torpor rollout release %s --host %s", short, c.Name)
	case a.Rollout.Paused:
		return a.blocker(queue.Held, false, "the rollout is paused; see: torpor rollout resume %s", short)
	}
	return nil
}

func vetoBlocker(veto upkeep.Veto) *queue.Blocker {
	if veto == (upkeep.Veto{}) {
		return nil
	}
	return policyBlocker(queue.Held, veto.Clears, veto.Why+"; see: torpor maintenance show")
}

// Aim returns the build that a swap's source wants on its host. Without one, the swap is to whatever the host is meant to run.
func (a App) Aim(op queue.Operation) buildid.ID {
	switch {
	case op.Asked(queue.Beta):
		return a.Beta.Build
	case op.Asked(queue.Rollout):
		return a.Rollout.Build
	}
	return buildid.ID{}
}
