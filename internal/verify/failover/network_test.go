package failover

import (
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestAClusterFindsItselfAgainWhenEveryAddressHasChanged(t *testing.T) {
	t.Parallel()
	w := found(t, everything)
	w.join("n2", everything)
	w.join("n3", everything)
	w.join("n4", worker)
	epochs := map[*site]uint64{}
	for _, n := range w.Nodes {
		s := w.create("of-"+n.Name, n)
		epochs[s] = s.show().Epoch
	}

	for _, n := range w.Nodes {
		n.Kill()
		n.Peers = rig.FreeAddress(t)
	}
	// One address is enough, and its own node need not be told any.
	w.via.Launch()
	for _, n := range w.Nodes[1:] {
		n.Launch("--peers", w.via.Peers)
	}
	for _, n := range w.Nodes {
		n.AwaitReady()
	}
	for _, n := range w.Nodes {
		rig.Equal(t, "the address of "+n.Name, w.awaitState(n, "up").Address, n.Peers)
	}
	for s, epoch := range epochs {
		s.try(w.Node("n2")).Is(t, http.StatusOK)
		s.try(w.Node("n3")).Is(t, http.StatusOK)
		s.isWhole()
		rig.Equal(t, "the epoch of "+s.name+" has risen", s.show().Epoch > epoch, true)
	}
}

func TestHostsWakeReliablyFarFromTheirEdge(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	w := foundWith(t, rig.Options{}, front, network.Flags)
	a := w.join("a", worker)
	// It falls asleep between the edge's wake and the request that follows.
	w.deploy("drowsy", `idle = "100ms"`)
	sites := []*site{w.sleeper("asleep", a), w.create("stored", a), w.createOf("drowsy", "drowsy", a)}
	sites[1].do("evict")

	network.Delay(200 * time.Millisecond)
	for range 2 {
		var replies []func() rig.Reply
		for _, s := range sites {
			for range 10 {
				replies = append(replies, rig.Background(func() rig.Reply { return s.try(w.via) }))
			}
		}
		for _, reply := range replies {
			reply().Is(t, http.StatusOK)
		}
		sites[0].do("sleep")
	}
	network.Delay(0)
	for _, s := range sites {
		s.isWhole()
	}
}
