package pressure

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// crowded starts a node on a small disk of which 50 MiB are free, with three hosts.
func crowded(t *testing.T, opts rig.Options, config ...string) (n *rig.Node, makeRoom func()) {
	t.Helper()
	n = onSmallDisk(t, opts)
	n.Deploy(greedy(t, append(config, "[data]", `exclude = ["logs"]`)...), culprit, ada, bob)
	n.Post(culprit, "/notes", "kept").Is(t, http.StatusOK)
	makeRoom = fillFromOutside(t, n, 50*mib)
	// What the disk has lost so far is then no part of the culprit's wake.
	n.Run("host", "restart", culprit)
	return n, makeRoom
}

func isDown(t *testing.T, n *rig.Node, why string) {
	t.Helper()
	n.AwaitHost(culprit, "down because "+why, func(h wire.Host) bool {
		return h.State == "down" && h.Reason == "disk-full" && strings.Contains(h.LastFailure.Message, why)
	})
}

func TestAHostThatFillsItsDataIsStoppedAloneAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		n, _ := crowded(t, opts)
		check := writeSteadily(t, n)
		isKilled(t, n, "/fill?mib=200&in=data", "disk-full")
		rig.Await(t, "the stop to be complete", func() bool { return strings.Count(n.Run("logs", culprit), "stopped") > 1 })
		showsProblem(t, n, "disk-full")
		n.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)
		n.Run("host", "create", "new.localhost", "--app", "app")
		n.Run("host", "delete", culprit, "--yes")
		check()
	})
}

func TestAFillerWakesOnlyOnceThereIsRoomAndHasWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	// A sleeper would be evicted, and its logs would go with that.
	n, makeRoom := crowded(t, rig.Options{}, `idle = "never"`)
	isKilled(t, n, "/fill?mib=200&in=logs", "disk-full")
	isDown(t, n, "is not started until the node's disk has 30 MiB free")
	rig.Equal(t, "folders set aside", len(setAside(t, n)), 0)
	makeRoom()
	n.Run("host", "wake", culprit)
	rig.Equal(t, "the notes", n.Get(culprit, "/notes").Is(t, http.StatusOK).Body, "kept\n")
}

func TestAHostThatFillsTemporarySpaceIsRestartedAlone(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		n, _ := crowded(t, opts)
		check := writeSteadily(t, n)
		for _, place := range []string{"tmp", "deleted"} {
			rig.Contains(t, isKilled(t, n, "/fill?mib=200&in="+place, "disk-full"), "reserve")
			rig.Equal(t, "the notes", n.Get(culprit, "/notes").Is(t, http.StatusOK).Body, "kept\n")
			showsProblem(t, n, "disk-full")
		}
		check()
		n.Run("host", "delete", culprit, "--purge", "--yes")
	})
}

func TestAHostsOwnDiskLimitHoldsAndExecCleansUp(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		n := rig.Start(t, opts)
		n.Deploy(greedy(t, "[limits]", `disk = "2MiB"`), culprit)
		n.Post(culprit, "/notes", "kept").Is(t, http.StatusOK)
		rig.Contains(t, isKilled(t, n, "/fill?mib=3&in=data&hold", "disk-full"), "[limits] disk")
		isDown(t, n, "torpor exec")
		n.Run("exec", culprit, "--", "sh", "-c", `rm "$DATA_DIR/junk"`)
		rig.Equal(t, "the notes", n.Get(culprit, "/notes").Is(t, http.StatusOK).Body, "kept\n")
	})
}

func TestAFetchThatCannotFitIsRefusedByName(t *testing.T) {
	t.Parallel()
	n := onSmallDisk(t, rig.Options{})
	n.Deploy(greedy(t), culprit)
	n.Post(culprit, "/fill?mib=8&in=data", "").Is(t, http.StatusOK)
	n.Run("host", "evict", culprit)
	makeRoom := fillFromOutside(t, n, 14*mib)
	n.Get(culprit, "/").Refused(t, "wake-failed")
	isDown(t, n, "the data of "+culprit+" does not fit")
	makeRoom()
	n.Run("host", "wake", culprit)
}

// unsaved leaves each host with a change that the store lacks, on a disk that something else has filled.
func unsaved(t *testing.T, n *rig.Node, hosts ...string) (makeRoom func()) {
	t.Helper()
	var files []*os.File
	for _, host := range hosts {
		n.Post(host, "/notes", "kept").Is(t, http.StatusOK)
		n.Post(host, "/fill?mib=1&in=data", "").Is(t, http.StatusOK)
		file, err := os.OpenFile(filepath.Join(n.HostDir(host), "junk"), os.O_WRONLY, 0)
		rig.Must(t, err)
		files = append(files, file)
	}
	makeRoom = fillFromOutside(t, n, 0)
	for _, file := range files {
		// The file is rewritten in place, which needs no room. Saving it needs more than the node's ballast gives.
		_, err := io.CopyN(file, rand.Reader, mib)
		rig.Must(t, errors.Join(err, file.Close()))
	}
	return makeRoom
}

func TestOnADiskThatSomethingElseFilledNoHostIsBlamedAndAnyCanBeEnded(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		n := onSmallDisk(t, opts)
		n.Deploy(greedy(t), culprit, ada, bob, cyd)
		makeRoom := unsaved(t, n, culprit, ada, bob, cyd)
		rig.Contains(t, awaitReadiness(t, n, http.StatusServiceUnavailable), "is full")
		rig.Await(t, "the node to look for a cause", func() bool { return strings.Contains(n.Log(), "no awake host is the cause") })
		rig.Equal(t, "hosts that failed", n.Metric("torpor_host_failures_total"), 0)

		n.Run("host", "stop", ada)
		n.Run("host", "stop", cyd)
		rig.Equal(t, "folders set aside", len(setAside(t, n)), 2)
		n.Run("host", "delete", cyd, "--yes")
		rig.Equal(t, "folders set aside", len(setAside(t, n)), 1)
		fillFromOutside(t, n, 0)
		n.Run("host", "delete", bob, "--yes")
		fillFromOutside(t, n, 0)
		n.Run("host", "delete", culprit, "--purge", "--yes")

		makeRoom()
		awaitReadiness(t, n, http.StatusOK)
		n.Run("host", "start", ada)
		rig.Equal(t, "the notes", n.Get(ada, "/notes").Is(t, http.StatusOK).Body, "kept\n")
	})
}

func TestRaftCommitsOnAFullDisk(t *testing.T) {
	t.Parallel()
	n := onSmallDisk(t, rig.Options{})
	n.Deploy(greedy(t), culprit)
	n.Run("host", "stop", culprit)
	// Each value is larger than the pages that the log has free.
	var makeRoom []func()
	for i := range 3 {
		makeRoom = append(makeRoom, fillFromOutside(t, n, 0))
		n.Run("env", "set", "--app", "app", fmt.Sprintf("LARGE_%d=%s", i, strings.Repeat("x", 30<<10)))
	}
	makeRoom[0]()
}

func TestAPurgeAbandonsASaveThatCannotFinish(t *testing.T) {
	t.Parallel()
	store := storetest.S3(t)
	n := rig.Start(t, rig.Options{Flags: []string{"--store", store.URL(), "--max-save-wait=10m"}, Env: store.Env()})
	t.Cleanup(func() { store.SetDown(false) })
	n.Deploy(greedy(t, `stop_timeout = "10m"`), culprit)
	folder := n.HostDir(culprit)
	store.SetDown(true)
	answer := rig.Background(func() rig.Reply { return n.Post(culprit, "/notes", "never saved") })
	n.AwaitHost(culprit, "behind", func(h wire.Host) bool { return h.Replication.LagSeconds > 0 && h.InFlight == 1 })

	purge := rig.Background(func() rig.Result { return n.Try("host", "delete", culprit, "--purge", "--yes") })
	rig.Await(t, "the data to leave the disk", func() bool {
		_, err := os.Stat(folder)
		return errors.Is(err, fs.ErrNotExist)
	})
	rig.Equal(t, "the note was acknowledged", answer().Status == http.StatusOK, false)
	store.SetDown(false)
	purge().Exits(t, 0)
}
