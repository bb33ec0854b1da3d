//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

const travelling = "work.localhost"

// subject is one host with a cluster and a far store of its own, so that all their work is on its account.
type subject struct {
	t    *testing.T
	name string
	// size is in bytes.
	size  int
	large bool

	store   *meteredStore
	cluster *rig.Cluster
	// edge is also the only control node. second is the other worker, and has the standby of a large host.
	edge, holder, second *rig.Node
	// secondSince is when second joined.
	secondSince time.Time
	rows        int

	// sent is the most bytes that the store received before a new holder's first answer.
	sent int64
	// peak is the most megabytes that any daemon has had resident.
	peak float64
}

// newSubject imports the data at path on the cluster's only worker.
func newSubject(t *testing.T, name, path string, size int, large bool) *subject {
	const standbySize = 64 << 20
	s := &subject{t: t, name: name, size: size, large: large, store: newMeteredStore(t)}
	s.cluster = rig.Found(t, optionsFor(t, s.store.endpoint), "control", "control,edge")
	s.edge = s.cluster.Nodes[0]
	s.holder = s.joinWorker()
	app := workApp(t, "work")
	if large && size <= standbySize {
		// A shrunk host is too small to get a standby by default.
		app.Config = append(app.Config, "[data]", "standby = true")
	}
	s.edge.Run("deploy", s.edge.Folder(app))
	createWith(s.edge, travelling, path)
	s.rows = countRows(t, s.edge)
	return s
}

func (s *subject) joinWorker() *rig.Node {
	return s.cluster.Join(fmt.Sprint("w", len(s.cluster.Nodes)), "worker", "--store", storetest.S3URL(s.store.endpoint))
}

// addSecond returns once a large host's standby is complete, so that the copying disturbs no other measurement.
func (s *subject) addSecond() {
	s.second, s.secondSince = s.joinWorker(), time.Now()
	if s.large {
		rig.Await(s.t, "a standby of "+s.name, func() bool { return s.second.Metric("torpor_standby_copies") > 0 })
	}
}

// notePeaks must come before any daemon ends.
func (s *subject) notePeaks() {
	for _, n := range s.cluster.Nodes {
		if n.Daemon().Running() {
			s.peak = max(s.peak, peakMegabytes(s.t, n.Daemon().PID()))
		}
	}
}

func countRows(t *testing.T, edge *rig.Node) int {
	rows, err := strconv.Atoi(edge.Get(travelling, "/rows").Is(t, http.StatusOK).Body)
	rig.Must(t, err)
	return rows
}
