package egress

import (
	"net/netip"
	"sync/atomic"
)

// DefaultPerHost is the most flows that a host gets unless the operator says otherwise.
const DefaultPerHost = 1024

// Budget is what the relays of one node share. Each TCP connection and UDP flow costs the daemon a descriptor.
type Budget struct {
	perHost     int
	descriptors chan struct{}
	refusals    atomic.Uint64
}

// NewBudget returns a budget of descriptors for the node, and of flows for each host.
func NewBudget(perNode, perHost int) *Budget {
	return &Budget{perHost: perHost, descriptors: make(chan struct{}, perNode)}
}

// Used counts the descriptors in use.
func (b *Budget) Used() int { return len(b.descriptors) }

// Refusals counts the flows that either limit has refused.
func (b *Budget) Refusals() uint64 { return b.refusals.Load() }

// admit takes one of the host's flows and a descriptor, which leave gives back.
func (r *Relay) admit(to netip.AddrPort) bool {
	if !r.take(r.flows, to, "the host has as many outbound connections as it may (limit: --max-outbound-per-host)") {
		return false
	}
	if !r.takeDescriptor(to) {
		<-r.flows
		return false
	}
	return true
}

func (r *Relay) leave() {
	r.releaseDescriptor()
	<-r.flows
}

func (r *Relay) takeDescriptor(to netip.AddrPort) bool {
	return r.take(r.budget.descriptors, to, "the node's hosts have as many outbound connections as they may (limit: --max-outbound)")
}

func (r *Relay) releaseDescriptor() { <-r.budget.descriptors }

func (r *Relay) take(slots chan<- struct{}, to netip.AddrPort, refusal string) bool {
	select {
	case slots <- struct{}{}:
		return true
	default:
		r.budget.refusals.Add(1)
		r.refused(to, refusal)
		return false
	}
}
