package fleet

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

func TestAStopWithoutALeaseKeepsTheAppFrozenUntilOneReturns(t *testing.T) {
	t.Parallel()
	s3 := storetest.S3(t)
	c := rig.Found(t, rig.Options{Flags: []string{"--store", s3.URL()}, Env: s3.Env()}, "c1", "control")
	control, worker := c.Nodes[0], c.Join("w1", "worker,edge")
	control.Deploy(rig.App{Config: []string{`stop_timeout = "2m"`}}, ada)
	path := filepath.Join(worker.HostDir(ada), "journal")
	journal := func() string {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		return string(text)
	}

	control.Kill()
	s3.SetDown(true)
	rig.Await(t, "the leases to lapse", func() bool { return worker.Call(http.MethodGet, "/readyz", "").Status == http.StatusServiceUnavailable })
	worker.Daemon().Signal(syscall.SIGTERM)
	rig.Await(t, "the stop to begin", func() bool {
		return strings.Contains(journal(), "term") || strings.Contains(worker.Call(http.MethodGet, "/metrics", "").Body, `torpor_hosts_active{state="stopping"} 1`)
	})
	looks := s3.Calls()
	rig.Await(t, "more looks for the marker", func() bool { return strings.Contains(journal(), "term") || s3.Calls() > looks+10 })
	rig.Equal(t, "the journal without a lease", journal(), "start\n")

	s3.SetDown(false)
	rig.Equal(t, "the node's exit status", worker.Daemon().Wait(), 0)
	rig.Equal(t, "the journal", journal(), "start\napp-term\napp-exit\n")
}
