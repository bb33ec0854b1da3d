package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sync/errgroup"

	"torpor/internal/verify/rig"
)

// It runs alone, since it would starve the nodes of other tests.
func TestSixNodesServeTwoHundredHostsThroughEveryEdge(t *testing.T) {
	const hosts = 200
	c := rig.Found(t, rig.Options{}, "c1", "control,edge")
	c.Join("c2", "control,edge")
	c.Join("c3", "control")
	c.Join("w1", "worker,edge")
	c.Join("w2", "worker")
	e1 := c.Join("e1", "edge")
	edges := except(c.Nodes, c.Node("c3"), c.Node("w2"))
	deploy(e1)

	var clients errgroup.Group
	clients.SetLimit(4)
	for i := range hosts {
		clients.Go(func() error {
			host := fmt.Sprintf("h%d.localhost", i)
			if reply := postHost(c.Nodes[i%len(c.Nodes)], host); reply.Status != http.StatusCreated {
				return fmt.Errorf("create %s: %v", host, reply)
			}
			for turn := range edges {
				edge := edges[(i+turn)%len(edges)]
				var info rig.Info
				if reply := edge.Get(host, "/"); json.Unmarshal([]byte(reply.Body), &info) != nil || info.Env["TORPOR_HOST"] != host {
					return fmt.Errorf("%s through %s: %v", host, edge.Name, reply)
				}
			}
			return nil
		})
	}
	rig.Must(t, clients.Wait())

	w1, w2 := e1.Member("w1").Hosts, e1.Member("w2").Hosts
	if w1+w2 != hosts || min(w1, w2) < hosts/4 {
		t.Fatalf("the workers hold %d and %d of the %d hosts", w1, w2, hosts)
	}
}
