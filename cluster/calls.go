package cluster

import (
	"maps"
	"slices"
	"sync"

	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
)

// calls numbers this node's proposals. The numbers start from the clock, so that they
// exceed any that this node sent before a restart and that the log does not show yet.
type calls struct {
	mu   sync.Mutex
	last uint64
	// open has the numbers of the proposals that still wait for an answer.
	open map[uint64]bool
}

func (c *calls) begin(id string, now *state.State) state.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, uint64(failpoint.Now().UnixNano()), now.NextCall(id))
	c.open = addKeys(c.open, c.last)
	return state.Call{Node: id, Number: c.last, Floor: slices.Min(slices.Collect(maps.Keys(c.open)))}
}

func (c *calls) end(call state.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, call.Number)
}
