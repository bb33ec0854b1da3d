package cluster

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
)

// until waits for what is no change of the state, and so wakes no waiter.
func (m *member) until(what string, done func() bool) {
	m.t.Helper()
	for poll := time.Tick(10 * time.Millisecond); !done(); <-poll {
		if m.ctx.Err() != nil {
			m.t.Fatalf("%s waited in vain for %s", m.name, what)
		}
	}
}

// group is the members of one cluster, its founder first.
type group []*member

// trio has three voters.
func trio(t *testing.T) group {
	return group{founded(t)}.with("n2", allRoles...).with("n3", allRoles...)
}

// with adds a member, and returns once Raft counts it.
func (g group) with(name string, roles ...string) group {
	founder := g[0]
	t, m := founder.t, newMember(founder.t, name)
	grant, err := founder.mesh.Issue(mesh.Peer{ID: name, Roles: roles, Key: m.mesh.Self().Key}, time.Hour)
	check(t, errors.Join(err, m.mesh.Install(grant)))
	g = append(slices.Clip(g), m)
	addresses := map[string]string{}
	for _, one := range g {
		addresses[one.name] = one.port.Addr().String()
	}
	for _, one := range g {
		check(t, one.mesh.SetMembers(addresses, nil))
	}
	check(t, m.start(never))
	founder.commit(state.AddInvite{Invite: state.Invite{Hash: name, Roles: roles, Expires: time.Now().Add(time.Hour)}}, m.enrollment(roles))
	g.updateMembers()
	if slices.Contains(g.leader().Voters(), name) {
		t.Fatalf("%s votes before it has caught up", name)
	}
	_, err = m.Await(m.ctx, func(s *state.State) bool { _, known := s.Node(name); return known })
	check(t, err)
	m.announce(profile)
	g.updateMembers()
	return g
}

func (g group) updateMembers() {
	g[0].until("Raft's members to be the state's", func() bool {
		leader := g.leader()
		if _, err := leader.Sync(leader.ctx); err != nil {
			return false
		}
		step := leader.NextMemberChange()
		if step != nil {
			_ = step(leader.ctx) // after an election the next leader tries
		}
		return step == nil
	})
}

func (m *member) up() bool { return m.closing.Err() == nil }

func (g group) leader() (leader *member) {
	g[0].t.Helper()
	g[0].until("a leader", func() bool {
		if i := slices.IndexFunc(g, func(m *member) bool { return m.up() && m.Leading() }); i >= 0 {
			leader = g[i]
		}
		return leader != nil
	})
	return leader
}

func (g group) without(m *member) group {
	return slices.DeleteFunc(slices.Clone(g), func(one *member) bool { return one == m })
}

// agree waits until all have one state, and returns it.
func (g group) agree() *state.State {
	g[0].t.Helper()
	g[0].until("one state on all", func() bool {
		_, err := g[0].Sync(g[0].ctx)
		want := g[0].contents()
		return err == nil && !slices.ContainsFunc(g, func(m *member) bool { return !bytes.Equal(m.contents(), want) })
	})
	return g[0].State()
}

// outrun has the others go on, and cut their logs, while m is down.
func (g group) outrun(m *member, cmds ...state.Command) {
	last := m.raft.LastIndex()
	m.stop()
	rest := g.without(m)
	rest[0].commit(cmds...)
	for _, other := range rest {
		other.raiseFences()
	}
	rest.agree()
	for _, other := range rest {
		other.compact()
		if other.firstEntry() <= last+1 {
			m.t.Fatalf("the log of %s still reaches back to entry %d", other.name, last)
		}
	}
}
