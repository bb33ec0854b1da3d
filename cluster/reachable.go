package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"torpor/internal/network/rpc"
)

// pingTimeout is how long Reachable waits for a member.
const pingTimeout = 2 * time.Second

// Reachable returns the ids of the members that answer this node now, which without a leader the log cannot tell.
// Concurrent calls share one round.
func (n *Node) Reachable(ctx context.Context) (map[string]bool, error) {
	return n.pings.Next(ctx, func() (map[string]bool, error) {
		ctx, cancel := context.WithTimeout(n.closing, pingTimeout)
		defer cancel()
		var mu sync.Mutex
		var asking sync.WaitGroup
		answered := map[string]bool{}
		for member := range n.State().Nodes() {
			asking.Go(func() {
				// Every version serves this call from its start. Its refusal by a node that does not lead is an answer too.
				_, err := syncCall.Call(ctx, n.peers, member.ID, syncRequest{})
				mu.Lock()
				defer mu.Unlock()
				answered[member.ID] = !errors.Is(err, rpc.ErrNoAnswer)
			})
		}
		asking.Wait()
		return answered, nil
	})
}
