//go:build bench

package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/verify/rig"
)

// timeStoreWake also returns the objects that the wake asked for. The cluster must have one worker.
func (s *subject) timeStoreWake() (took time.Duration, objects []string) {
	const fetchedBytes = "torpor_replication_fetched_bytes_total"
	s.edge.Run("host", "evict", travelling)
	rig.Equal(s.t, "the state", s.edge.Host(travelling).State, "stored")
	flushDisks()
	fetched, received := s.holder.Metric(fetchedBytes), s.store.received.Load()
	s.store.takeRead()
	took = timeWake(s.t, s.edge, travelling, "/rows", strconv.Itoa(s.rows))
	objects = s.store.takeRead()
	s.sent = max(s.sent, s.store.received.Load()-received)
	fetched = s.holder.Metric(fetchedBytes) - fetched
	if fetched < 0.99*float64(s.size) {
		s.t.Fatalf("the wake of %s fetched only %.0f bytes, so it had a local copy", s.name, fetched)
	}
	return took, objects
}

// timePlainDownload writes each object to a file, and neither checks nor flushes it.
func (s *subject) timePlainDownload(objects []string) time.Duration {
	const parallel = 16
	dir := rig.Dir(s.t)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: parallel}}
	defer client.CloseIdleConnections()
	var total atomic.Int64
	var downloads errgroup.Group
	downloads.SetLimit(parallel)
	flushDisks()
	began := time.Now()
	for i, object := range objects {
		downloads.Go(func() error {
			size, err := downloadTo(filepath.Join(dir, strconv.Itoa(i)), client, s.store.endpoint+object)
			total.Add(size)
			return err
		})
	}
	rig.Must(s.t, downloads.Wait())
	took := time.Since(began)
	rig.Must(s.t, os.RemoveAll(dir))
	if total.Load() < int64(s.size) {
		s.t.Fatalf("the objects of %s have only %d bytes", s.name, total.Load())
	}
	return took
}

func downloadTo(path string, client *http.Client, url string) (int64, error) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return 0, nil // a wake also asks for objects that need not exist
	}
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("get %s: %s", url, response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, response.Body)
	return size, errors.Join(err, file.Close())
}
