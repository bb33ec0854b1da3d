package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// node keeps its own copy of the addresses, since the rig writes its own at each restart.
type node struct {
	*rig.Node
	edge, api string
	pid       atomic.Int64
	store     *storeRelay
}

type cluster struct {
	t      *testing.T
	began  time.Time
	tally  tally
	net    *network
	http   *http.Client
	token  string
	binary string

	nodes, controls, workers, edges []*node
	apps                            []*app
	hosts                           []*host

	// ballast is the host with a standby, and ballastPrefix its folder in the store.
	ballast       *host
	ballastMiB    int
	ballastPrefix atomic.Pointer[string]
}

// found starts three control nodes, three workers and an edge. The workers are
// edges too, so that clients still reach one that is cut off from the rest.
func found(t *testing.T, long bool) *cluster {
	c := &cluster{
		t: t, began: time.Now(), tally: tally{counts: map[string]int{}}, net: newNetwork(t),
		http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}, ballastMiB: ballastMiB(long),
	}
	s3 := c.countCollected(storetest.S3Handler(t))
	var members *rig.Cluster
	join := func(name, roles string) *node {
		n := &node{store: newStoreRelay(t, s3)}
		listen, advertise := c.net.relay(n)
		flags := []string{"--cluster", listen, "--advertise", advertise}
		if roles != "edge" {
			flags = append(flags, "--store", storetest.S3URL(n.store.url))
		}
		if members == nil {
			members = rig.Found(t, rig.Options{Flags: flags, Env: new(storetest.FakeS3).Env()}, name, roles)
			n.Node = members.Nodes[0]
		} else {
			n.Node = members.Join(name, roles, flags...)
		}
		n.edge, n.api = n.Edge, n.API
		n.pid.Store(int64(n.Daemon().PID()))
		c.nodes = append(c.nodes, n)
		return n
	}
	c.controls = []*node{join("c1", "control"), join("c2", "control"), join("c3", "control")}
	c.workers = []*node{join("w1", "worker,edge"), join("w2", "worker,edge"), join("w3", "worker,edge")}
	c.edges = append(slices.Clone(c.workers), join("e1", "edge"))
	c.token, c.binary = c.controls[0].Token, rig.Torpor(t)
	t.Cleanup(c.http.CloseIdleConnections)

	c.deployApps(long)
	c.ballast = c.hostNamed(ballastApp + ".localhost")
	c.fillBallast()
	return c
}

func (c *cluster) now() time.Duration { return time.Since(c.began) }

func (c *cluster) named(name string) *node {
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.Name == name }); i >= 0 {
		return c.nodes[i]
	}
	return nil
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// rest reports whether ctx has outlasted the span.
func rest(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (c *cluster) fetch(limit time.Duration, method, url, body string, prepare func(*http.Request)) rig.Reply {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return rig.Reply{Err: err}
	}
	prepare(req)
	return rig.Fetch(c.http, req)
}

// ask calls the API of any control node, which may well be down.
func ask[T any](c *cluster, limit time.Duration, method, path, body string) (answer T, ok bool) {
	via := c.controls[rand.IntN(len(c.controls))]
	reply := c.fetch(limit, method, "http://"+via.api+path, body, func(req *http.Request) {
		req.Header.Set("Authorization", "Bearer "+c.token)
		req.Header.Set("Content-Type", "application/json")
	})
	ok = reply.Err == nil && reply.Status/100 == 2 && json.Unmarshal([]byte(reply.Body), &answer) == nil
	return answer, ok
}

func (c *cluster) describe(h *host) (wire.Host, bool) {
	return ask[wire.Host](c, time.Second, http.MethodGet, "/v1/hosts/"+h.name, "")
}

func (c *cluster) members() []wire.Member {
	list, _ := ask[wire.NodeList](c, time.Second, http.MethodGet, "/v1/nodes", "") // no answer lists none
	return list.Nodes
}

// operate moves hosts and drains nodes, with no regard for the faults.
func (c *cluster) operate(ctx context.Context, rng *rand.Rand) {
	for rest(ctx, time.Duration(rng.Int64N(int64(3*time.Second)))) {
		h, worker := pick(rng, c.hosts), pick(rng, c.workers).Name
		if rng.IntN(5) > 0 {
			before, known := c.describe(h)
			after, ok := ask[wire.Host](c, 3*time.Second, http.MethodPost, "/v1/hosts/"+h.name+"/move", fmt.Sprintf(`{"node": %q}`, worker))
			if known && ok && before.Node != worker && after.Node == worker {
				c.tally.add(moves, 1)
			}
			continue
		}
		countTakeover := c.watchStandby(worker)
		if _, ok := ask[wire.Member](c, 3*time.Second, http.MethodPost, "/v1/nodes/"+worker+"/drain", ""); ok {
			c.tally.add("drains", 1)
			countTakeover()
		}
		for !c.undrain(worker) && rest(ctx, lookEvery) {
		}
	}
}

func (c *cluster) undrain(worker string) bool {
	_, ok := ask[wire.Member](c, time.Second, http.MethodPost, "/v1/nodes/"+worker+"/undrain", "")
	return ok
}

// countRests counts the times that an app's host is seen to reach a state of rest where it was awake,
// and the times that the process which hibernated is seen awake again.
func (c *cluster) countRests(ctx context.Context, app, state, counted string) {
	h, awakeOn, paused := c.hostNamed(app+".localhost"), "", 0
	for rest(ctx, lookEvery) {
		switch now, _ := c.describe(h); {
		case now.State == "awake":
			if paused != 0 && now.PID == paused {
				c.tally.add(thaws, 1)
			}
			awakeOn, paused = now.Node, 0
		case now.State == state && now.Node == awakeOn && now.Transition == "":
			awakeOn, paused = "", now.PID
			c.tally.add(counted, 1)
		}
	}
}

const (
	lookEvery = 250 * time.Millisecond
	// recoveryLimit is above the longest backoff of a host or of a node that flaps.
	recoveryLimit = 2 * time.Minute
)

// within reports whether something became true in time.
func (c *cluster) within(limit time.Duration, holds func() bool) bool {
	for deadline := c.now() + limit; !holds(); {
		if c.now() > deadline || !rest(c.t.Context(), lookEvery) {
			return false
		}
	}
	return true
}

// require waits until owed has nothing to name.
func (c *cluster) require(owed func() string) {
	c.t.Helper()
	if last := ""; !c.within(recoveryLimit, func() bool { last = owed(); return last == "" }) {
		c.t.Fatalf("no progress for %s after the faults ended: %s\nthe nodes are %+v", recoveryLimit, last, c.members())
	}
}

func (c *cluster) awaitWrites() {
	c.t.Helper()
	since := c.now()
	c.require(func() string {
		for _, h := range c.hosts {
			if !h.wroteSince(since) {
				described, _ := c.describe(h)
				return fmt.Sprintf("%s takes no write: %+v", h.name, described)
			}
		}
		return ""
	})
}

func (c *cluster) awaitRecovery() {
	c.t.Helper()
	c.require(func() string {
		members := c.members()
		for _, member := range members {
			if member.Draining {
				c.undrain(member.Name)
			}
			if member.State != "up" {
				return member.Name + " is " + member.State
			}
		}
		for _, h := range c.hosts {
			if described, ok := c.describe(h); !ok || len(members) == 0 || described.Transition != "" || len(described.Duties) > 0 {
				return fmt.Sprintf("%s is not steady: %+v", h.name, described)
			}
		}
		for _, a := range c.apps {
			if rollout := c.describeApp(a).Rollout; rollout.ID == "" || underWay(rollout) {
				return fmt.Sprintf("the rollout of %s has not ended: %+v", a.name, rollout)
			}
		}
		return ""
	})
	c.awaitWrites()
}
