package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"torpor/internal/network/mesh"
	"torpor/internal/serve/join"
)

func (n *node) openMesh(context.Context) (err error) {
	n.mesh, err = mesh.Open(mesh.Config{Listener: n.clusterPort, Dir: n.dir.Peers(), ID: n.dir.ID, Advertise: n.advertise, Log: n.log})
	if err == nil {
		n.onClose(n.mesh.Close)
	}
	return err
}

func (n *node) knownAddresses() []string {
	book := n.mesh.Addresses()
	delete(book, n.dir.ID)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.opts.peers, n.opts.token.Addresses, slices.Collect(maps.Values(book))))))
}

// findPeers tells the others where this node is while it hears from no leader, since addresses may have changed.
func (n *node) findPeers(ctx context.Context) {
	if n.cluster.Leader() != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	var greeting sync.WaitGroup
	for _, address := range n.knownAddresses() {
		greeting.Go(func() {
			if err := n.mesh.Greet(ctx, address); errors.Is(err, mesh.ErrRemoved) {
				n.fail(errRemoved)
			}
		})
	}
	greeting.Wait()
}

// followMembers keeps the address book. A removed node is shut out only once
// Raft has dropped it, because until then its vote may be needed.
func (n *node) followMembers(ctx context.Context) {
	for {
		changed, now, pending := n.cluster.Changed(), n.cluster.State(), (<-chan time.Time)(nil)
		var removed []string
		for removal := range now.Removals() {
			if n.cluster.InRaft(removal.ID) {
				pending = time.After(peersEvery / 10)
				continue
			}
			removed = append(removed, removal.ID)
			n.peers.Forget(removal.ID)
		}
		if err := n.mesh.SetMembers(join.Addresses(now), removed); err != nil {
			n.log.Warn("could not save the other nodes' addresses", "error", err)
		}
		select {
		case <-changed:
		case <-pending:
		case <-ctx.Done():
			return
		}
	}
}
