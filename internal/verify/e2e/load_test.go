package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// load writes rows to host from several clients, and fails the test if any
// request fails. The function it returns stops it and lists the rows written.
func load(t *testing.T, n *rig.Node, host string) (stop func() []string) {
	t.Helper()
	var (
		stopped atomic.Bool
		count   atomic.Int64
		clients sync.WaitGroup
		written [4][]string
	)
	for client := range written {
		clients.Go(func() {
			for !stopped.Load() {
				row := fmt.Sprintf("%d-%d", client, len(written[client]))
				if reply := n.Post(host, "/rows", row); reply.Err != nil || reply.Status != http.StatusOK {
					t.Errorf("a request to %s under load got %v", host, reply)
					return
				}
				written[client] = append(written[client], row)
				count.Add(1)
				time.Sleep(2 * time.Millisecond) // leaves some processor to the other tests
			}
		})
	}
	stop = func() []string {
		stopped.Store(true)
		clients.Wait()
		return slices.Concat(written[:]...)
	}
	t.Cleanup(func() { stop() })
	rig.Await(t, "the load to begin", func() bool { return count.Load() > 0 || t.Failed() })
	return stop
}
