package codec

import (
	"slices"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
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
	hostNames   = []string{"a.test", "a.test.x", "b.test"}
	appNames    = []string{"default/app", "default/app2", "acme/app"}
	nodeNames   = []string{"n1", "n2", "n3", "n11"}
	regionNames = []string{"east", "west"}
)

func pick[T any](d dice, from ...T) T { return rapid.SampledFrom(from).Draw(d.t, "choice") }

// evenly is pick without rapid's liking for the first few.
func evenly[T any](d dice, from []T) T {
	n := 0
	for range 12 {
		n *= 2
		if d.flip() {
			n++
		}
	}
	return from[n%len(from)]
}

func mostly[T any](d dice, fitting, other T) T { return pick(d, fitting, fitting, fitting, other) }

func (d dice) flip() bool     { return rapid.Bool().Draw(d.t, "flip") }
func (d dice) app() string    { return pick(d, appNames...) }
func (d dice) region() string { return pick(d, regionNames...) }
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

func (d dice) id(c *claim.Claim) string { return mostly(d, c.TransitionFence().Owner, "other") }

func (d dice) executor(c *claim.Claim) claim.Holder {
	return mostly(d, c.Executor(), pick(d, c.Holder, claim.Holder{}))
}

func (d dice) stop(c *claim.Claim) claim.Stop {
	saved := claim.Position{Epoch: c.Source.Epoch, Round: pick[uint64](d, 0, 7)}
	return claim.Stop{By: mostly(d, c.Holder, claim.Holder{}), Fence: mostly(d, c.TransitionFence(), c.Fence), Saved: saved}
}

func (d dice) base(c *claim.Claim) claim.Position {
	return claim.Position{Epoch: mostly(d, c.Attempt, 9), Round: 1}
}

// A draw makes one command.
type draw func(dice) state.Command

// onHost favours the claims that fit. The reference is now and then to another life of the host.
func onHost(fits func(*claim.Claim) bool, of func(dice, *claim.Claim, state.HostRef) state.Command) draw {
	return func(d dice) state.Command {
		c := favouring(d, append(slices.Collect(d.s.Claims("")), &claim.Claim{Identity: claim.Identity{Name: "absent.test"}}), fits)
		return of(d, c, state.HostRef{Name: c.Name, Incarnation: mostly(d, c.Incarnation, mostly(d, c.Incarnation, "earlier"))})
	}
}

func onNode(fits func(state.Node) bool, of func(dice, state.Node) state.Command) draw {
	return func(d dice) state.Command {
		return of(d, favouring(d, append(slices.Collect(d.s.Nodes()), state.Node{Name: "n1", Enrollment: 999}), fits))
	}
}

func favouring[T any](d dice, all []T, fits func(T) bool) T {
	fitting := slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !fits(one) })
	if len(fitting) > 0 && mostly(d, true, false) {
		return evenly(d, fitting)
	}
	return evenly(d, all)
}

func in[T claim.Transition](c *claim.Claim) bool {
	_, is := c.Transition.(T)
	return is
}

func steadyHost(c *claim.Claim) bool { return c.Transition == nil && c.App != "" }
func claimed(c *claim.Claim) bool    { return c.App != "" }
func member(n state.Node) bool       { return n.ID != "" }
