package torture

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/history"
)

// ballastApp is the app of the host that has a standby, and whose old points expire all through the run.
const ballastApp = "ballast"

// ballastMiB is the size of that host's filler. In a long run it is enough for a standby by default.
func ballastMiB(long bool) int {
	if long {
		return 72
	}
	return 1
}

func ballastConfig(long bool) []string {
	config := []string{"[data]", `retention = "5s"`}
	if !long {
		config = append(config, "standby = true")
	}
	return config
}

func (c *cluster) fillBallast() {
	c.edges[0].Post(c.ballast.name, fmt.Sprint("/fill?mb=", c.ballastMiB), "").Is(c.t, http.StatusOK)
	prefix := history.Prefix(c.controls[0].Host(c.ballast.name).Incarnation)
	c.ballastPrefix.Store(&prefix)
}

// churn replaces parts of the filler, so that pieces which epochs share fall out of use.
func (c *cluster) churn(ctx context.Context, rng *rand.Rand) {
	for rest(ctx, 3*time.Second) {
		statement := fmt.Sprintf("UPDATE filler SET bytes = randomblob(length(bytes)) WHERE rowid = %d", 1+rng.IntN(c.ballastMiB))
		c.query(pick(rng, c.edges), c.ballast, time.Second, statement) // a fault may refuse it
	}
}

// countCollected counts the ballast's objects that the store is told to delete, singly or in a batch.
func (c *cluster) countCollected(s3 http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		prefix := c.ballastPrefix.Load()
		switch {
		case prefix == nil:
		case req.Method == http.MethodDelete:
			c.tally.add(collected, strings.Count(req.URL.Path, *prefix))
		case req.URL.Query().Has("delete"):
			keys, _ := io.ReadAll(req.Body) // the relay has it in memory
			req.Body = io.NopCloser(bytes.NewReader(keys))
			c.tally.add(collected, strings.Count(string(keys), *prefix))
		}
		s3.ServeHTTP(w, req)
	})
}

// metric reads a metric that has no labels from a node, which may well be down.
func (c *cluster) metric(n *node, name string) (value float64, ok bool) {
	reply := c.fetch(time.Second, http.MethodGet, "http://"+n.api+"/metrics", "", func(req *http.Request) {
		req.Header.Set("Authorization", "Bearer "+c.token)
	})
	_, after, _ := strings.Cut(reply.Body, "\n"+name+" ")
	_, err := fmt.Sscan(after, &value)
	return value, err == nil
}

// watchStandby is called before a node is lost or drained, and count after that. A takeover counts if the
// ballast has left that node for one that had a whole copy, and that has since fetched under half of it.
func (c *cluster) watchStandby(from string) (count func()) {
	const fetchedBytes = "torpor_replication_fetched_bytes_total"
	before, _ := c.describe(c.ballast)
	if before.Node != from {
		return func() {}
	}
	size := float64(c.ballastMiB << 20)
	fetchedBefore := map[string]float64{}
	for _, worker := range c.workers {
		copied, _ := c.metric(worker, "torpor_standby_bytes")
		fetched, ok := c.metric(worker, fetchedBytes)
		if ok && copied >= size && worker.Name != from {
			fetchedBefore[worker.Name] = fetched
		}
	}
	return func() {
		var after wire.Host
		arrived := len(fetchedBefore) > 0 && c.within(2*time.Second, func() bool {
			after, _ = c.describe(c.ballast)
			_, hadCopy := fetchedBefore[after.Node]
			return hadCopy && after.Epoch > before.Epoch
		})
		if !arrived {
			return
		}
		fetched, ok := c.metric(c.named(after.Node), fetchedBytes)
		if ok && fetched-fetchedBefore[after.Node] < size/2 {
			c.tally.add(standbyTakeovers, 1)
		}
	}
}
