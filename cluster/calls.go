package cluster

import (
	"maps"
	"slices"
	"sync"

	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
)

// calls numbers this node's proposals. The numbers start from the clock, so
// that they pass any that an earlier life sent and the log does not show yet.
type calls struct {
	mu   sync.Mutex
	last uint64
	open map[uint64]bool
}

func (c *calls) begin(id string, now *state.State) state.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, uint64(failpoint.Now().UnixNano()), now.NextCall(id))
	c.open = marked(c.open, c.last)
	return state.Call{Node: id, Number: c.last, Floor: slices.Min(slices.Collect(maps.Keys(c.open)))}
}

func (c *calls) end(call state.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, call.Number)
}
