package failover

import (
	"fmt"
	"slices"
	"testing"

	"torpor/internal/verify/rig"
)

// The leader can be held at the first three, and the target at the others. The flip lies between.
var phases = []string{"staging", "cutting", "cut", "installing", "probing", "committed"}

// heldMove is a move that waits at a failpoint.
type heldMove struct {
	*site
	phase    string
	from, to *rig.Node
	release  func()
}

func (m heldMove) flipped() bool {
	return slices.Index(phases, m.phase) >= slices.Index(phases, "installing")
}

// holdMoves brings a new host to each phase of a move.
func (w *world) holdMoves(leader, from, to *rig.Node, create func(string, *rig.Node) *site, kind string) (moves []heldMove) {
	w.t.Helper()
	for _, phase := range phases {
		m := heldMove{site: create(fmt.Sprintf("%s-%s-%s-%s", kind, from.Name, to.Name, phase), from), phase: phase, from: from, to: to}
		holder := leader
		if m.flipped() {
			holder = to
		}
		m.release = holder.Failpoint(phase, m.name)
		m.do("move", "--node", to.Name, "--detach")
		holder.AwaitFailpoint(phase, m.name)
		moves = append(moves, m)
	}
	return moves
}

// crossroads is a cluster in which the victim is the source of a move, and the target
// of one, at every phase: with its neighbour, and with a node of another region.
type crossroads struct {
	*world
	victim, neighbour, remote *rig.Node
	stores                    map[string]string
	moves                     []heldMove
}

func newCrossroads(t *testing.T) crossroads {
	t.Parallel()
	w := found(t, front)
	c := crossroads{world: w, stores: map[string]string{"default": w.storeDir(), "eu": w.addRegion()}}
	c.victim, c.neighbour, c.remote = w.join("victim", worker), w.join("near", worker), w.join("far", worker, "--region", "eu")
	c.moves = slices.Concat(
		w.holdMoves(w.via, c.victim, c.neighbour, w.create, "awake"), w.holdMoves(w.via, c.neighbour, c.victim, w.create, "awake"),
		w.holdMoves(w.via, c.victim, c.remote, w.create, "awake"), w.holdMoves(w.via, c.remote, c.victim, w.create, "awake"),
		// Within a region a sleeper only changes hands, and has no landing.
		w.holdMoves(w.via, c.victim, c.remote, w.sleeper, "asleep"), w.holdMoves(w.via, c.remote, c.victim, w.sleeper, "asleep"),
	)
	return c
}

func (c crossroads) release() {
	for _, m := range c.moves {
		m.release()
	}
}

// ended checks a host whose move went through or not, where heir has what was the victim's.
func (c crossroads) ended(m heldMove, moved bool, heir *rig.Node) {
	c.t.Helper()
	want := m.from
	if moved {
		want = m.to
	}
	if want == c.victim {
		want = heir
	}
	if why := m.awaitSteady().GivenUp; moved != (why == "") {
		c.t.Errorf("%s: moved should be %t, and the reason for giving up is %q", m.name, moved, why)
	}
	m.isWhole()
	m.isOn(want)
}

// isTidy checks that nothing is left of any host but in its own region and on its own node.
func (c crossroads) isTidy() {
	c.t.Helper()
	for _, m := range c.moves {
		host := m.awaitSteady()
		for region, store := range c.stores {
			if files := stored(c.t, store, host); (len(files) > 0) != (region == host.Region) {
				c.t.Errorf("%s is in region %s, and the store of %s has %v", m.name, host.Region, region, files)
			}
		}
		for _, n := range c.Nodes {
			rig.Await(c.t, fmt.Sprintf("%s to have a copy of %s only if it is the holder", n.Name, m.name), func() bool { return hasCopy(n, host) == (n.Name == host.Node) })
		}
		rig.Equal(c.t, "processes of "+m.name, len(c.via.Processes(m.name)), 1)
	}
	c.via.Run("verify")
}

func TestAFenceAtAnyPhaseOfAMoveLeavesTheHostWholeOnTheRightSide(t *testing.T) {
	c := newCrossroads(t)
	c.victim.Kill()
	c.awaitState(c.victim, "fenced")
	c.release()

	for _, m := range c.moves {
		// A landing no longer needs its source, and only the commit makes it final.
		c.ended(m, m.from == c.victim && m.flipped() || m.phase == "committed", c.neighbour)
	}
	c.victim.Restart()
	c.isTidy()
}

func TestAMoveThatRunsIntoADeadNodeAtAnyPhaseLeavesTheHostWholeOnTheRightSide(t *testing.T) {
	c := newCrossroads(t)
	c.victim.Kill()
	c.release()

	for _, m := range c.moves {
		moved := m.from == c.victim && m.flipped() || m.phase == "committed"
		if m.from == c.victim && m.phase == "cut" {
			// The evidence was given, so the flip and the fence race.
			moved = m.awaitSteady().GivenUp == ""
		}
		c.ended(m, moved, c.neighbour)
	}
	c.victim.Restart()
	c.isTidy()
}

func TestANodeThatRestartsAtAnyPhaseOfAMoveLeavesTheHostWholeOnOneSide(t *testing.T) {
	c := newCrossroads(t)
	c.victim.Kill()
	c.victim.Restart()
	c.release()

	for _, m := range c.moves {
		m.awaitSteady()
		m.isWhole()
	}
	c.isTidy()
}

func TestTheNextLeaderFinishesMovesAtEveryPhase(t *testing.T) {
	t.Parallel()
	w := found(t, front)
	from, to := w.join("n2", everything), w.join("n3", everything)
	leader := w.Leader(w.via)
	rig.Equal(t, "the leader", leader.Name, "n1")
	moves := w.holdMoves(leader, from, to, w.create, "awake")

	leader.Kill()
	w.via = from
	for _, m := range moves {
		m.release()
	}
	for _, m := range moves {
		rig.Equal(t, "why the move of "+m.name+" was given up", m.awaitSteady().GivenUp, "")
		m.isWhole()
		m.isOn(to)
	}
}
