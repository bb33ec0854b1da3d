package fleet

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// refusedStart runs a node that must not get as far as serving, and returns what it said.
func refusedStart(n *rig.Node, flags ...string) string {
	n.Launch(flags...)
	return n.Fails()
}

func TestAJoinTokenAdmitsOneNodeInItsRolesUntilItExpires(t *testing.T) {
	c, c1 := found(t, everyRole)
	token := c1.JoinToken("--roles", "worker,edge")
	rig.Contains(t, refusedStart(c.Prepare("c2", "control"), "--join", token), "does not give the role control")
	rig.Contains(t, refusedStart(c.Prepare("c1", "worker"), "--join", token), "another node is named c1")
	w1 := c.Prepare("w1", "worker", "--join", token)
	w1.Restart()

	late := c.Prepare("w2", "worker")
	rig.Contains(t, refusedStart(late, "--join", token), "has been used")
	rig.Contains(t, refusedStart(late, "--join", c1.JoinToken("--ttl", "1ms")), "expired at")
	rig.Equal(t, "the number of members", len(c1.Members()), 2)

	w1.Shutdown()
	w1.Restart()
	rig.Equal(t, "a member restarted with its spent token", c1.Member("w1").State, "up")
	other := rig.Start(t, rig.Options{})
	w1.Shutdown()
	rig.Contains(t, refusedStart(w1, "--join", other.JoinToken()), "belongs to another cluster")
}

func TestAJoiningNodeMustSeeTheStoreItselfAndNotACopy(t *testing.T) {
	c, c1 := found(t, everyRole)
	w1 := c.Prepare("w1", "worker", "--join", c1.JoinToken())
	missing, copied, mounted := newStore(t), newStore(t), newStore(t)
	rig.Must(t, os.CopyFS(storeDir(copied), os.DirFS(storeDir(c.Store))))
	for _, store := range []string{missing, "file://" + rig.Dir(t), copied} {
		rig.Contains(t, refusedStart(w1, "--store", store), "does not see the store of region default")
	}
	rig.Equal(t, "a store was made", exists(storeDir(missing)), false)
	rig.Equal(t, "the number of members", len(c1.Members()), 1)

	rig.Must(t, os.Symlink(storeDir(c.Store), storeDir(mounted)))
	w1.Launch("--store", mounted)
	w1.AwaitReady()
}

func TestControlNodesAreRemovedDownToOneEvenTheLeader(t *testing.T) {
	const twoWarning = "two control nodes tolerate no loss"
	c := trio(t, everyRole)
	leader := c.Leader(c.Up())
	last, second := except(c.Nodes, leader)[0], except(c.Nodes, leader)[1]
	rig.Equal(t, "the warnings for three", last.Try("node", "list").Exits(t, 0).Stderr, "")
	deploy(last)
	create(last, ada, "--node", leader.Name)
	w := write(t, ada, last)
	w.goesOn()

	rig.Contains(t, last.Refuses("conflict", "node", "remove", leader.Name), "still holds hosts")
	last.Run("node", "drain", leader.Name)
	last.Run("node", "remove", leader.Name)
	rig.Contains(t, leader.Fails(), "removed from the cluster")
	rig.Contains(t, last.Try("node", "list").Exits(t, 0).Stderr, twoWarning)
	rig.Contains(t, callWith(leader.Token, last, "GET /v1/nodes").Body, "unauthorized")

	last.Run("node", "drain", second.Name)
	second.Run("node", "remove", second.Name)
	rig.Contains(t, second.Fails(), "removed from the cluster")
	rig.Contains(t, last.Refuses("conflict", "node", "remove", last.Name), "holds hosts")
	rig.Equal(t, "the warnings for one", last.Try("node", "list").Exits(t, 0).Stderr, "")
	hasRows(t, last, ada, w.stop()...)
	create(last, bob)
}

func TestANewKindOfCommandWaitsUntilEveryMemberUnderstandsIt(t *testing.T) {
	c, c1 := found(t, everyRole)
	e1 := c.Join("e1", "edge")
	e1.Shutdown()
	upgrade := e1.Failpoint("older-version", "node")
	e1.Restart()
	rig.Contains(t, c1.Refuses("conflict", "account", "create", "acme"), "node e1", "too old")
	c1.Deploy(rig.App{}, ada)
	hasRows(t, e1, ada)

	e1.Shutdown()
	c1.Refuses("conflict", "account", "create", "acme")
	upgrade()
	e1.Restart()
	e1.Run("account", "create", "acme")

	late := c.Prepare("e2", "edge", "--join", c1.JoinToken())
	late.Failpoint("older-version", "node")
	rig.Contains(t, refusedStart(late), "older than that of every member")
}

func expiryOf(t *testing.T, n *rig.Node) time.Time {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(n.Data, "peers", "node.crt"))
	rig.Must(t, err)
	block, _ := pem.Decode(text)
	cert, err := x509.ParseCertificate(block.Bytes)
	rig.Must(t, err)
	return cert.NotAfter
}

// Only the signer has the flag, so the others must go by their certificates.
func TestCertificatesRenewEvenAfterExpiringWhileTheirNodesWereDown(t *testing.T) {
	const lifetime = 8 * time.Second
	c, c1 := found(t, "control", "--cert-lifetime", lifetime.String())
	w1, e1 := c.Join("w1", "worker"), c.Join("e1", "edge")
	deploy(e1)
	create(e1, ada)
	w := write(t, ada, e1)
	for _, n := range c.Nodes {
		old := expiryOf(t, n)
		rig.Await(t, n.Name+" to renew", func() bool { return expiryOf(t, n).After(old) })
		if issued := expiryOf(t, n).Add(-lifetime); issued.After(old) {
			t.Errorf("%s let its certificate expire at %s, and renewed it at %s", n.Name, old, issued)
		}
	}
	rows := w.stop()

	for _, n := range []*rig.Node{e1, w1, c1} {
		n.Shutdown()
	}
	for _, n := range c.Nodes {
		rig.Await(t, n.Name+"'s certificate to expire", func() bool { return time.Now().After(expiryOf(t, n)) })
	}
	for _, n := range []*rig.Node{e1, w1, c1} {
		n.Launch()
	}
	for _, n := range c.Nodes {
		n.AwaitReady()
	}
	hasRows(t, e1, ada, rows...)
}
