package codec

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
)

// dice draws commands that mostly fit the state, so that sequences get far.
type dice struct {
	t *rapid.T
	s *state.State
	// fresh is an id that no earlier command has used.
	fresh string
}

// Some names are prefixes of others, which is where an ordered index can go wrong.
var (
	hostNames = []string{"a.test", "a.test.x", "b.test"}
	appNames  = []string{"default/app", "default/app2"}
)

func pick[T any](d dice, from ...T) T { return rapid.SampledFrom(from).Draw(d.t, "choice") }

func mostly[T any](d dice, fitting, other T) T { return pick(d, fitting, fitting, fitting, other) }

func (d dice) flip() bool  { return pick(d, false, true) }
func (d dice) app() string { return pick(d, appNames...) }
func (d dice) newHost() state.HostRef {
	return state.HostRef{Name: pick(d, hostNames...), Incarnation: d.fresh}
}

func (d dice) fence() claim.Fence {
	return claim.Fence{Generation: pick[uint64](d, 1, 2, 0), Owner: pick(d, "", "backup")}
}

func (d dice) rollout(app string) rollout.Rollout {
	found, _ := d.s.App(app)
	return found.Rollout
}

// host returns a claim, and a reference that is now and then to another life of it.
func (d dice) host() (*claim.Claim, state.HostRef) {
	claims := slices.Concat(slices.Collect(d.s.InTransition()), slices.Collect(d.s.Claims("")))
	c := pick(d, append(claims, &claim.Claim{Name: "absent.test"})...)
	return c, state.HostRef{Name: c.Name, Incarnation: mostly(d, c.Incarnation, "earlier")}
}

func onHost(draw func(dice, *claim.Claim, state.HostRef) state.Command) func(dice) state.Command {
	return func(d dice) state.Command {
		c, ref := d.host()
		return draw(d, c, ref)
	}
}

// draws has an entry for each command. The property fails if one never takes effect.
var draws = []func(dice) state.Command{
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		result := rollout.Result{Outcome: pick(d, rollout.Passed, rollout.Skipped, rollout.Broke), Message: "\xff"}
		return state.EndSwap{Host: ref, Rollout: mostly(d, c.TransitionFence().Owner, "other"), Result: result}
	}),
	func(d dice) state.Command {
		app := d.app()
		env := map[string]string{"A": "1", "B": "2", "C": "3"}
		build := state.Build{ID: fmt.Sprint(app, "#", pick(d, 1, 2)), Config: config.Config{Name: app, Env: env}}
		return state.Deploy{ID: d.fresh, Build: build, First: pick(d, d.newHost(), state.HostRef{})}
	},
	func(d dice) state.Command {
		app := d.app()
		return state.FinishRollout{App: app, Rollout: mostly(d, d.rollout(app).ID, "other"), From: mostly(d, d.rollout(app).Phase, rollout.Trying)}
	},
	func(d dice) state.Command {
		return state.CreateHost{Host: d.newHost(), App: d.app(), Node: mostly(d, "", "n2"), Key: pick(d, "", "k", "k2")}
	},
	func(d dice) state.Command {
		return state.Enroll{Name: pick(d, "n1", "n2"), ID: mostly(d, "folder", "other"), Region: pick(d, "east", "west")}
	},
	onHost(func(d dice, _ *claim.Claim, ref state.HostRef) state.Command {
		return state.BeginDelete{Host: ref, ID: d.fresh, Purge: d.flip(), IfUnused: d.flip()}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.Park{Host: ref, Stop: claim.Stop{By: mostly(d, c.Holder, claim.Holder{}), Fence: mostly(d, c.TransitionFence(), c.Fence)}}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.DutyDone{Host: ref, ID: c.TransitionFence().Owner, Node: mostly(d, c.Holder.Node, "other")}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.BeginSwap{Host: ref, Rollout: mostly(d, d.rollout(c.App).ID, "other")}
	}),
	onHost(func(d dice, _ *claim.Claim, ref state.HostRef) state.Command {
		return state.RaiseFence{Host: ref, Fence: d.fence(), Exclusive: d.flip()}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.LiftFence{Host: ref, Fence: mostly(d, c.Fence, d.fence())}
	}),
	onHost(func(d dice, _ *claim.Claim, ref state.HostRef) state.Command {
		return state.SetStopped{Host: ref, Stopped: d.flip()}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.MarkGood{Host: ref, By: mostly(d, c.Holder, claim.Holder{}), Build: d.rollout(c.App).Build}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.TakeEpoch{Host: ref, By: mostly(d, c.Holder, claim.Holder{}), ID: d.fresh}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		base := claim.Position{Epoch: mostly(d, c.Attempt, 9), Round: 1}
		return state.CommitEpoch{Host: ref, By: c.Holder, Base: base, Replaces: c.Source.Epoch, Restore: mostly(d, "", c.TransitionFence().Owner)}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		at := claim.Position{Epoch: mostly(d, c.Source.Epoch, 9), Round: pick[uint64](d, 5, 2, 1)}
		return state.NoteSaved{By: c.Holder, Saved: []state.Saved{{Host: ref, At: at}}}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.BeginRestore{Host: ref, ID: d.fresh, Point: c.Source}
	}),
	onHost(func(d dice, c *claim.Claim, ref state.HostRef) state.Command {
		return state.AbandonRestore{Host: ref, ID: mostly(d, c.TransitionFence().Owner, "other"), Why: "\xff"}
	}),
	func(d dice) state.Command {
		return state.Reserve{Remains: state.Remains{Host: state.HostRef{Incarnation: pick(d, "r1", "r2")}, Region: "east"}}
	},
	func(d dice) state.Command { return state.Forget{Incarnation: pick(d, "r1", "r2")} },
	func(d dice) state.Command {
		return state.AddRegion{Region: state.Region{Name: pick(d, "east", "west"), StoreID: mostly(d, "store", "other")}}
	},
	func(d dice) state.Command { return state.DeleteApp{Name: d.app()} },
	func(d dice) state.Command { return state.Found{ClusterID: mostly(d, "cluster", "other")} },
	func(d dice) state.Command {
		return state.SetToken{Token: state.Token{Name: pick(d, "admin", "ci"), Hash: pick(d, "aa", "aab", "b")}}
	},
}
