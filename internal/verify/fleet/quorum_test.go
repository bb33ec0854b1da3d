package fleet

import (
	"net/http"
	"os"
	"testing"
	"time"

	"torpor/internal/core/lease"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestKillingTheLeaderUnderLoadFailsNoRequestAndRestartsNoApp(t *testing.T) {
	c := trio(t, everyRole)
	e1 := c.Join("e1", "edge")
	deploy(e1)
	leader := c.Leader(e1)
	edges := except(c.Nodes, leader)
	lives := map[*writer]string{}
	for _, holder := range except(edges, e1) {
		host := holder.Name + ".localhost"
		create(e1, host, "--node", holder.Name)
		lives[write(t, host, edges...)] = e1.Info(host).Life
	}
	for w := range lives {
		w.goesOn()
	}

	leader.Kill()
	// The fence comes after every lease that the old leader gave has run out.
	rig.Await(t, "the old leader to be fenced", func() bool { return e1.Member(leader.Name).State == "fenced" })
	for w, life := range lives {
		hasRows(t, e1, w.host, w.stop()...)
		rig.Equal(t, "the process of "+w.host, e1.Info(w.host).Life, life)
	}
	rig.Contains(t, e1.Try("node", "list").Stderr, "2 of 3 control nodes are up")
}

func TestWithoutAQuorumHostsServeAndWakeAndChangesAreRefused(t *testing.T) {
	outage := 3 * (lease.Raft + lease.Witness)
	if os.Getenv("TORPOR_LONG") == "1" {
		outage = time.Minute
	}
	c := trio(t, "control,edge")
	w1, e1 := c.Join("w1", "worker,edge"), c.Join("e1", "edge")
	deploy(e1)
	for _, host := range []string{ada, bob, cyd} {
		create(e1, host)
	}
	addRow(t, e1, bob, "before")
	e1.Run("host", "sleep", bob)
	life := e1.Info(ada).Life
	leader := c.Leader(e1)
	dead := []*rig.Node{leader, except(c.Nodes, leader)[0]}
	left := except(c.Nodes, dead...)
	awake := write(t, ada, left...)
	awake.goesOn()

	for _, n := range dead {
		n.Kill()
	}
	over := time.Now().Add(outage)
	for _, via := range left {
		reply := postHost(via, "new.localhost").Is(t, http.StatusServiceUnavailable)
		rig.Equal(t, "the code from "+via.Name, rig.Decode[wire.ErrorBody](t, reply.Body).Error.Code, "no-quorum")
	}
	rig.Contains(t, w1.Refuses("no-quorum", "account", "create", "acme"), "no quorum")
	rig.Contains(t, e1.Try("node", "list").Exits(t, 0).Stderr, "no quorum")
	// A first wake needs an epoch from Raft.
	first := rig.Background(func() rig.Reply { return e1.Get(cyd, "/") })
	for time.Now().Before(over) {
		awake.goesOn()
	}
	hasRows(t, e1, ada, awake.stop()...)
	addRow(t, e1, bob, "during")
	hasRows(t, left[0], bob, "before", "during")
	e1.Run("host", "sleep", bob)
	hasRows(t, w1, bob, "before", "during")
	rig.Equal(t, "the processes of a host that has no epoch", len(w1.Processes(cyd)), 0)

	dead[0].Restart()
	first()
	create(e1, "new.localhost")
	rig.Await(t, cyd+" to serve", func() bool { return acknowledged(e1.Get(cyd, "/")) })
	rig.Equal(t, "the process of "+ada, dead[0].Info(ada).Life, life)
}
