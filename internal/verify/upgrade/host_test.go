//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"torpor/internal/machine/wait"
	"torpor/internal/verify/rig"
)

// host is one host of the ledger app, with what its clients have been told.
type host struct {
	t    *testing.T
	name string

	mu   sync.Mutex
	sent int
	// acknowledged has the rows whose writes succeeded, as "id|value".
	acknowledged []string
}

const notePath = "/file?path=notes/first"

// createHost makes a host on a node, and leaves it awake with a file and a row.
func createHost(t *testing.T, label string, n *rig.Node) *host {
	t.Helper()
	h := &host{t: t, name: label + "-" + n.Name + ".localhost"}
	n.Run("host", "create", h.name, "--app", "app", "--node", n.Name)
	n.Post(h.name, notePath, h.name).Is(t, http.StatusOK)
	h.write(n.Edge).Is(t, http.StatusOK)
	return h
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// write sends a new row to an edge's address. Any goroutine may call it.
func (h *host) write(edge string) rig.Reply {
	h.mu.Lock()
	h.sent++
	value := fmt.Sprint("row-", h.sent)
	h.mu.Unlock()
	req, err := http.NewRequest(http.MethodPost, "http://"+edge+"/rows", strings.NewReader(value))
	if err != nil {
		return rig.Reply{Err: err}
	}
	req.Host = h.name
	reply := rig.Fetch(client, req)
	if reply.Err == nil && reply.Status == http.StatusOK {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.acknowledged = append(h.acknowledged, reply.Body+"|"+value)
	}
	return reply
}

// hasItsData checks that the host takes a write, and has its file and every acknowledged
// row once, under the id that the client was given. Two writers would have given one id twice.
func (h *host) hasItsData(via *rig.Node) {
	h.t.Helper()
	h.write(via.Edge).Is(h.t, http.StatusOK)
	rig.Equal(h.t, "the file of "+h.name, via.Get(h.name, notePath).Is(h.t, http.StatusOK).Body, h.name)
	rows, values := map[string]bool{}, map[string]bool{}
	for row := range strings.FieldsSeq(via.Post(h.name, "/sql", "SELECT id, value FROM rows").Is(h.t, http.StatusOK).Body) {
		_, value, _ := strings.Cut(row, "|")
		if values[value] {
			h.t.Fatalf("%s got %s twice", h.name, value)
		}
		rows[row], values[value] = true, true
	}
	for _, row := range h.acknowledged {
		if !rows[row] {
			h.t.Fatalf("%s has lost the acknowledged row %s", h.name, row)
		}
	}
}

// countWrites sums the acknowledged writes of hosts.
func countWrites(hosts ...*host) (count int) {
	for _, h := range hosts {
		h.mu.Lock()
		count += len(h.acknowledged)
		h.mu.Unlock()
	}
	return count
}

// awaitWrites waits for more acknowledgements, from the hosts together, than can be on their way already.
func awaitWrites(t *testing.T, what string, hosts ...*host) {
	t.Helper()
	goal := countWrites(hosts...) + 10*len(hosts)
	rig.Await(t, "writes "+what, func() bool { return countWrites(hosts...) >= goal })
}

// keepWriting writes to every host through every edge until stop. A write may
// fail: its edge may be restarting, or an older node may refuse a newer node's data.
func keepWriting(t *testing.T, c *rig.Cluster, hosts []*host) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for _, n := range c.Nodes {
		edge := n.Edge
		for _, h := range hosts {
			writers.Go(func() {
				for wait.Sleep(ctx, 25*time.Millisecond) == nil {
					h.write(edge)
				}
			})
		}
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	t.Cleanup(stop)
	return stop
}
