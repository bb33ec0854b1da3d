package state

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// silentTicks is how many batches of renewals a node may miss before it gets no more work.
const silentTicks = 3

// Pulse is what a node's renewals have left in the state.
type Pulse struct {
	Renewals uint64
	// Tick is the batch that contained the last renewal.
	Tick      uint64
	Awake     int
	StoreDown bool
	// Full is set if the node has no slot for another wake, and no idle host to put to sleep.
	Full bool
}

// IsUp reports whether a node is up, as far as the log tells.
func (s *State) IsUp(n Node) bool {
	return n.Active && n.Fence.Phase == "" && s.meta.Ticks-n.Pulse.Tick <= silentTicks
}

// Renewal is one node's request for a Raft lease.
type Renewal struct {
	By        claim.Holder
	Awake     int
	StoreDown bool
	Full      bool
}

// Renew is one tick's renewals. It skips the renewals of enrollments that are over.
type Renew struct {
	// Tick is one more than the last that the leader had applied.
	Tick     uint64
	Renewals []Renewal
}

func (cmd Renew) apply(tx *txn) error {
	if cmd.Tick <= tx.meta.Ticks {
		return fault.New(fault.Stale, "tick %d has passed", cmd.Tick)
	}
	tx.meta.Ticks++
	for _, r := range cmd.Renewals {
		if node, err := tx.unfenced(r.By); err == nil {
			node.Pulse = Pulse{Renewals: node.Pulse.Renewals + 1, Tick: tx.meta.Ticks, Awake: r.Awake, StoreDown: r.StoreDown, Full: r.Full}
			tx.nodes.put(node.Name, node)
		}
	}
	return nil
}
