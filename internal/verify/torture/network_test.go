package torture

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"torpor/internal/verify/rig"
)

// network carries all that passes between cluster ports. Each node advertises
// a relay, which holds bytes back during a cut and delivers them afterwards, as TCP does.
type network struct {
	t *testing.T

	mu      sync.Mutex
	changed *sync.Cond
	nodes   []*node
	cuts    map[cut]int
	closed  bool
}

// cut stops the bytes from one node to another. With dialed, it stops instead
// both ways of the connections that the one opened, as a firewall does.
type cut struct {
	from, to *node
	dialed   bool
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, cuts: map[cut]int{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(func() { n.change(func() { n.closed = true }) })
	return n
}

func (n *network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
	n.changed.Broadcast()
}

func (n *network) cut(cuts ...cut) (heal func()) {
	count := func(by int) {
		for _, c := range cuts {
			n.cuts[c] += by
			if n.cuts[c] == 0 {
				delete(n.cuts, c)
			}
		}
	}
	n.change(func() { count(1) })
	return func() { n.change(func() { count(-1) }) }
}

// relay returns the address for a node to listen on, and that of its relay.
func (n *network) relay(to *node) (listen, advertise string) {
	// On an address of its own, nothing takes the node's port while it is down.
	address := fmt.Sprintf("127.251.%d.%d:0", rand.IntN(256), 1+rand.IntN(250))
	front, err := net.Listen("tcp", address)
	rig.Must(n.t, err)
	n.t.Cleanup(func() { rig.Must(n.t, front.Close()) })
	back, err := net.Listen("tcp", address)
	rig.Must(n.t, err)
	rig.Must(n.t, back.Close())
	n.change(func() { n.nodes = append(n.nodes, to) })
	go func() {
		for {
			in, err := front.Accept()
			if err != nil {
				return
			}
			go n.carry(in, to, back.Addr().String())
		}
	}()
	return back.Addr().String(), front.Addr().String()
}

func (n *network) carry(in net.Conn, to *node, address string) {
	defer func() { _ = in.Close() }()
	// Who dialed is looked up only when it matters, by which time every node's process is known.
	owner := sync.OnceValue(func() *node { return ownerOf(in, n.nodes) })
	await := func(forward bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for len(n.cuts) > 0 && !n.closed {
			dialer := owner()
			way := cut{from: dialer, to: to}
			if !forward {
				way = cut{from: to, to: dialer}
			}
			if n.cuts[way]+n.cuts[cut{dialer, to, true}] == 0 {
				return
			}
			n.changed.Wait()
		}
	}
	await(true)
	out, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = out.Close() }()
	pump := func(from, into net.Conn, forward bool) {
		_, _ = io.Copy(into, heldReader{from, func() { await(forward) }}) // either end sees a failure for itself
		_ = into.(*net.TCPConn).CloseWrite()
	}
	var ways sync.WaitGroup
	ways.Go(func() { pump(in, out, true) })
	pump(out, in, false)
	_ = in.(*net.TCPConn).CloseRead() // the other way may have ended already
	ways.Wait()
}

type heldReader struct {
	io.Reader
	await func()
}

func (r heldReader) Read(p []byte) (int, error) {
	defer r.await()
	return r.Reader.Read(p)
}
