package cluster

import (
	"strings"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/codec"
)

func TestAFollowerThatWasDownPastACompactionCatchesUpAndKeepsThatThroughARestart(t *testing.T) {
	g := trio(t)
	late := g.without(g.leader())[0]
	g.outrun(late, state.AddAccount{Name: "acme"})
	for range 2 {
		check(t, late.restart())
		late.commit(state.RaiseFence{Host: host, Fence: claim.Fence{Generation: never}})
		check(t, g.agree().HasAccount("acme"))
	}
}

// strand leaves entries that no other member has in the log of a leader, and stops all. It returns that leader.
func (g group) strand(entries int) *member {
	t := g[0].t
	entry, err := codec.EncodeEntry(codec.Entry{Time: time.Now(), Command: state.AddAccount{Name: "stranded"}})
	check(t, err)
	for {
		leader := g.leader()
		g.agree()
		// Ports that break every connection at once take less time than the leader's lease.
		for _, m := range g {
			m.port.limit.Store(1)
			m.port.hangUp()
		}
		last := leader.raft.LastIndex()
		for range entries {
			leader.raft.Apply(entry, 0)
		}
		leader.until("its entries or its fall", func() bool { return leader.raft.LastIndex() >= last+uint64(entries) || !leader.Leading() })
		stranded := leader.raft.LastIndex() > last
		for _, m := range g {
			if stranded {
				m.stop()
			}
			m.port.limit.Store(0)
		}
		if stranded {
			return leader
		}
	}
}

func TestALeadersEntriesThatNoQuorumSawGiveWayToTheOthersLogOrSnapshot(t *testing.T) {
	for name, compacted := range map[string]bool{"log": false, "snapshot": true} {
		t.Run(name, func(t *testing.T) {
			g := trio(t)
			old := g.strand(3)
			rest := g.without(old)
			for _, m := range rest {
				check(t, m.start(never))
			}
			rest.leader().commit(state.AddAccount{Name: "kept"})
			if compacted {
				g.outrun(old)
			}
			for range 2 {
				check(t, old.restart())
				old.commit(nextFence())
				if now := g.agree(); now.HasAccount("kept") != nil || now.HasAccount("stranded") == nil {
					t.Fatalf("kept: %v; stranded: %v", now.HasAccount("kept"), now.HasAccount("stranded"))
				}
			}
		})
	}
}

func TestASnapshotThatBreaksOffOnItsWayShowsNothingAndEndsWithOneStateOnAll(t *testing.T) {
	const size = 200 << 10
	g := trio(t)
	late := g.without(g.leader())[0]
	g.outrun(late, state.SetEnv{App: "default/notes", Set: []claim.Variable{{Name: "BULK", Value: strings.Repeat("x", size)}}})
	late.port.limit.Store(size / 2)
	check(t, late.start(never))
	late.until("two broken transfers", func() bool { return late.port.breaks.Load() >= 2 })
	check(t, late.restart())
	if app, _ := late.State().App("default/notes"); app.Env != nil || late.fsm.err() != nil {
		t.Fatalf("it has %d variables, and has failed with %v", len(app.Env), late.fsm.err())
	}
	late.port.limit.Store(0)
	if app, _ := g.agree().App("default/notes"); len(app.Env) != 1 {
		t.Errorf("the app has %d variables", len(app.Env))
	}
}

func TestAMemberThatJoinsASeededClusterGetsWhatWasSeeded(t *testing.T) {
	t.Parallel()
	lost := new(state.State)
	for _, cmd := range []state.Command{state.AddAccount{Name: "acme"}, state.AddRegion{Name: "east"}} {
		lost, _, _ = lost.Apply(99, time.Now(), cmd)
	}
	seed, _ := lost.Recovered("next", nil, time.Now())
	m := newMember(t, "n1")
	m.founder = true
	check(t, m.mesh.Found("next", allRoles, time.Hour))
	check(t, Seed(m.dir, m.name, seed))
	check(t, m.start(never))
	m.commit(m.enrollment(allRoles))
	m.announce(profile)
	check(t, m.restart())
	g := group{m}.with("n2", allRoles...)
	g[1].refused(state.AddAccount{Name: "acme"}, fault.Taken, "exists")
	if now := g.agree(); now.Meta().ClusterID != "next" || len(m.Voters()) != 2 {
		t.Errorf("got %+v with the voters %v", now.Meta(), m.Voters())
	}
}
