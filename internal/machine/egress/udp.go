package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"torpor/internal/core/reach"
)

const (
	// UDP has no close, so a flow ends once nothing has passed for a while. A resolver uses a new one for each question.
	flowIdle     = time.Minute
	questionIdle = 5 * time.Second
)

// flowKey names a UDP flow by the host's socket and its peer.
type flowKey struct{ from, to netip.AddrPort }

// datagrams has the UDP flows of one source of packets.
type datagrams struct {
	relay *Relay
	// answer delivers a datagram from a flow's peer to the host.
	answer func(flowKey, []byte)

	mu    sync.Mutex
	flows map[flowKey]*flow
}

type flow struct {
	*net.UDPConn
	// unanswered is how many more datagrams have gone out than have come back.
	unanswered int
}

func (r *Relay) newDatagrams(answer func(flowKey, []byte)) *datagrams {
	return &datagrams{relay: r, answer: answer, flows: map[flowKey]*flow{}}
}

func idleOf(key flowKey) time.Duration {
	if key.to.Port() == reach.DNSPort {
		return questionIdle
	}
	return flowIdle
}

// send drops a datagram that it cannot send, as a network would.
func (d *datagrams) send(key flowKey, payload []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	outer := d.flows[key]
	if outer == nil {
		if !d.relay.admit(key.to) {
			return
		}
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(key.to))
		if err != nil {
			d.relay.leave()
			return
		}
		outer = &flow{UDPConn: conn}
		d.flows[key] = outer
		defer d.relay.work.Go(func() { d.receive(key, outer) })
	}
	_ = outer.SetReadDeadline(time.Now().Add(idleOf(key)))
	_, _ = outer.Write(payload)
	outer.unanswered++
}

func (d *datagrams) receive(key flowKey, outer *flow) {
	stop := context.AfterFunc(d.relay.ctx, func() { _ = outer.Close() })
	defer stop()
	for {
		err := readPacket(outer, func(payload []byte) { d.answer(key, payload) })
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			continue // the peer has refused an earlier datagram
		}
		if d.answered(key, outer) {
			break
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flows[key] == outer {
		delete(d.flows, key)
	}
	_ = outer.Close() // nothing is buffered
	d.relay.leave()
}

// answered reports whether the flow is over, as that of a resolver is once it has all its answers.
func (d *datagrams) answered(key flowKey, outer *flow) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	outer.unanswered--
	if key.to.Port() == reach.DNSPort && outer.unanswered == 0 {
		delete(d.flows, key)
		return true
	}
	_ = outer.SetReadDeadline(time.Now().Add(idleOf(key)))
	return false
}

// ForwardQuestions leads the datagrams that reach a socket in the private network to the name server at the same address of the machine.
func (r *Relay) ForwardQuestions(inner *net.UDPConn) {
	to := inner.LocalAddr().(*net.UDPAddr).AddrPort()
	flows := r.newDatagrams(func(key flowKey, payload []byte) { _, _ = inner.WriteToUDPAddrPort(payload, key.from) })
	r.serve(inner, func() {
		const maxQuestion = 1500
		question := make([]byte, maxQuestion)
		for {
			n, from, err := inner.ReadFromUDPAddrPort(question)
			if err != nil {
				return
			}
			flows.send(flowKey{from, to}, question[:n])
		}
	})
}
