package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"torpor/actors/nodes"
	"torpor/cluster"
	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/ident"
	"torpor/internal/machine/nodedir"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/store"
)

const (
	// peersEvery is how often the address book and the certificate are looked at.
	peersEvery   = 500 * time.Millisecond
	greetTimeout = 2 * time.Second
	// minCertLifetime leaves time for a renewal, since a certificate's dates are in whole seconds.
	minCertLifetime = 5 * time.Second
)

func (n *node) openCluster(context.Context) (err error) {
	if _, err := os.Stat(n.dir.Raft()); errors.Is(err, fs.ErrNotExist) && n.dir.Stage == "" && n.is(state.Control) {
		// A voter that has forgotten its votes can undo what was committed.
		return fault.New(fault.Invalid, "%s is missing; put it back, or remove this node and join again with an empty folder; if it was the only control node, see: torpor recover", n.dir.Raft())
	}
	n.peers = rpc.Open(n.mesh)
	n.onClose(n.peers.Close)
	n.cluster, err = n.openOrMend(cluster.Config{
		Dir: n.dir.Raft(), Found: n.dir.Stage == nodedir.Founding, Mesh: n.mesh, Peers: n.peers,
		SnapshotEvery: uint64(n.opts.snapshotEvery), Log: n.log, Metrics: n.metrics,
	})
	if err != nil {
		return err
	}
	n.onClose(n.cluster.Close)
	nodes.ServeRenewals(n.cluster, n.peers)
	n.every(peersEvery, n.findPeers)
	var warned time.Time
	n.every(peersEvery, func(ctx context.Context) {
		if err := n.renewCertificate(ctx); err != nil && ctx.Err() == nil && time.Since(warned) > time.Minute {
			warned = time.Now()
			n.log.Warn("could not renew this node's certificate, and will keep trying", "error", err)
		}
	})
	return nil
}

// openOrMend drops a damaged Raft folder only on a node that has no vote, to which the leader then sends all anew.
// A voter that forgets entries which it has acknowledged can undo a commit, so it is refused.
func (n *node) openOrMend(cfg cluster.Config) (*cluster.Node, error) {
	err := cluster.Check(cfg.Dir)
	if errors.Is(err, cluster.ErrDamaged) && n.is(state.Control) {
		return nil, fault.New(fault.Invalid, "%w\n"+
			"if the other control nodes have a quorum, run there: torpor node fence %[2]s; torpor node remove %[2]s; then join again with an empty folder\n"+
			"if not, or if this is the only one, run here: torpor recover --data %[3]s", err, n.dir.Name, n.dir.Path)
	}
	if errors.Is(err, cluster.ErrDamaged) {
		n.log.Warn("this node's copy of the Raft log is damaged, and is fetched again from the leader", "error", err)
		err = disk.RemoveAll(cfg.Dir)
	}
	if err != nil {
		return nil, err
	}
	return cluster.Open(cfg)
}

// catchUp waits for the whole log, so that no host starts on an old state, and
// then founds the cluster if this is its first node and that is not done yet.
func (n *node) catchUp(ctx context.Context) error {
	began, told := time.Now(), false
	for {
		trying, cancel := context.WithTimeout(ctx, greetTimeout)
		_, err := n.cluster.Sync(trying)
		cancel()
		if err == nil {
			break
		}
		if !told && time.Since(began) > time.Second {
			told = true
			n.log.Warn("waiting for a quorum of control nodes; if they are lost for good, see: torpor recover")
		}
		select {
		case <-time.After(peersEvery / 10):
		case err := <-n.cluster.Failed():
			return err
		case err := <-n.failed:
			return err
		case <-ctx.Done():
			return fault.New(fault.NoQuorum, "stopped while waiting for a quorum")
		}
	}
	n.spawn(n.followMembers)
	if n.dir.Stage != nodedir.Founding {
		return nil
	}
	enroll := state.Enroll{Name: n.dir.Name, ID: n.dir.ID, Region: n.dir.Region, Roles: n.dir.Roles, Key: n.mesh.Self().KeyHash(), Profile: n.profile()}
	for _, cmd := range []state.Command{state.Found{ClusterID: n.mesh.Cluster()}, enroll} {
		if _, err := n.cluster.Propose(ctx, cmd); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) enroll(ctx context.Context) error {
	n.member = &nodes.Member{
		Cluster: n.cluster, Peers: n.peers, Guard: n.guard, Store: n.store, Name: n.dir.Name, Profile: n.profile(),
		Load: func() (int, bool) { return 0, false }, Changed: n.enrollmentChanged, Log: n.log,
	}
	if n.launcher != nil {
		n.member.Load = func() (int, bool) { return n.capacity.Usage().Awake, n.capacity.Full() }
	}
	if err := n.member.Enroll(ctx); errors.Is(err, store.ErrFenced) {
		return fmt.Errorf("%w\nif the cluster was recovered on another node, give --join a token from there", err)
	} else if err != nil {
		return err
	}
	if n.dir.Stage != "" {
		n.dir.Stage = ""
		if err := n.dir.Save(); err != nil {
			return err
		}
	}
	if !n.is(state.Control) {
		return nil
	}
	secret, err := n.dir.AdminToken()
	if _, known := n.cluster.State().Token(ident.HashToken(secret)); err != nil || known {
		return err
	}
	token := state.Token{Name: "admin@" + n.dir.Name, Hash: ident.HashToken(secret), Grant: access.Everything, Node: n.dir.Name}
	_, err = n.cluster.Propose(ctx, state.AddToken{Token: token})
	return err
}

func (n *node) enrollmentChanged() {
	if n.tree.Local != nil {
		n.tree.Local.Notice(cluster.Changes{All: true})
	}
	select {
	case n.resurvey <- struct{}{}:
	default:
	}
}
