package data

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const unhealthyHosts = "torpor_replication_unhealthy_hosts"

func TestDataOutlivesTheDiskOnS3(t *testing.T) {
	n, _ := startOnS3(t)
	s := deploy(t, n, ledger(t))
	s.fill(mainDB, 6)
	s.upload("large", noise("large", 9*mib))
	var saved receipts
	k := newKiller(s)
	for range 3 {
		k.strike(saved.write(s))
		saved.areHonoured(s)
	}
	s.evict()
	saved.areHonoured(s)
	s.hasFiller(mainDB, 6)
	s.hasFile("large", noise("large", 9*mib))
	n.Run("verify")
	rig.Equal(t, "objects in the default store", len(files(t, filepath.Join(n.Data, "store"))), 0)
}

func TestAStalledReplicaIsShownAsUnhealthyAndCatchesUp(t *testing.T) {
	n, store := startOnS3(t, shortSave)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "before")
	rig.Equal(t, "healthy", n.Host(ada).Replication.Healthy, true)

	store.SetDown(true)
	n.Post(ada, "/rows", "during").Refused(t, "not-saved")
	// A reader must not be shown a row that may yet be lost.
	n.Get(ada, "/rows").Refused(t, "not-saved")
	n.AwaitHost(ada, "unhealthy, with a lag and an error", func(h wire.Host) bool {
		return !h.Replication.Healthy && h.Replication.LagSeconds > 0 && h.Replication.Error != ""
	})
	rig.Equal(t, unhealthyHosts, n.Metric(unhealthyHosts), 1)

	store.SetDown(false)
	n.AwaitHost(ada, "healthy", func(h wire.Host) bool { return h.Replication.Healthy && h.Replication.LagSeconds == 0 })
	rig.Equal(t, unhealthyHosts, n.Metric(unhealthyHosts), 0)
	s.loseDisk()
	s.hasRows(mainDB, "before", "during")
}

func TestAStopIsUnprovenUntilItsLastRoundIsSaved(t *testing.T) {
	n, store := startOnS3(t)
	s := deploy(t, n, configured(ledger(t), async))
	store.SetDown(true)
	s.add(mainDB, "unsaved")
	evicting := rig.Background(func() rig.Result { return n.Try("host", "evict", ada) })
	stalled := n.AwaitHost(ada, "unproven", func(h wire.Host) bool { return h.Reason == "stop-unproven" })
	rig.Equal(t, "the stop is uncertain", stalled.StopUncertain, true)
	if len(files(t, n.HostDir(ada))) == 0 {
		t.Fatal("the only copy of a row was evicted")
	}

	store.SetDown(false)
	n.AwaitHost(ada, "proven stopped", func(h wire.Host) bool { return !h.StopUncertain })
	evicting()
	s.evict()
	s.hasRows(mainDB, "unsaved")
}

func TestAnOutageUnderWritesFollowedByARestartLosesNothing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s site, store bucket, clients *crowd){
		"a shutdown as the store returns": func(s site, store bucket, _ *crowd) {
			store.SetDown(false)
			s.n.Shutdown()
		},
		"a kill after it has returned": func(s site, store bucket, clients *crowd) {
			store.SetDown(false)
			clients.await(30)
			s.crash()
		},
		"a kill before it returns": func(s site, store bucket, _ *crowd) {
			s.crash()
			store.SetDown(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, store := startOnS3(t)
			s := deploy(t, n, ledger(t))
			var saved receipts
			clients := saved.write(s)
			clients.await(50)
			store.SetDown(true)
			n.AwaitHost(ada, "2 s behind", func(h wire.Host) bool { return h.Replication.LagSeconds >= 2 })
			end(s, store, clients)
			clients.stop()
			n.Restart()
			saved.areHonoured(s)
			s.loseDisk()
			saved.areHonoured(s)
		})
	}
}

func TestASlowFirstSnapshotUnderWritesAndCheckpointsRestoresCorrectly(t *testing.T) {
	n, store := startOnS3(t)
	s := deploy(t, n, ledger(t, "-busy=2000"))
	store.SetDelay(100 * time.Millisecond)
	const db = "late.db"
	filling := rig.Background(func() rig.Reply { return n.Post(ada, route("/fill", "db", db, "mb", "16"), "") })
	checkpoints := s.gather(1, func(int, int) bool {
		return acknowledged(n.Post(ada, route("/sql", "db", db), "PRAGMA wal_checkpoint(PASSIVE)"))
	})
	writers := s.gather(4, func(int, int) bool { return acknowledged(n.Post(ada, route("/rows", "db", db), "row")) })
	filling().Is(t, http.StatusOK)
	checkpoints.await(3)
	writers.stop()
	checkpoints.stop()
	rig.Equal(t, "refused requests", writers.refused.Load()+checkpoints.refused.Load(), 0)

	store.SetDelay(0)
	s.loseDisk()
	rig.Equal(t, "rows", int64(len(s.rows(db))), writers.acknowledged.Load())
	s.hasFiller(db, 16)
	s.isSound(db)
}

func TestAWakeIsRefusedWhileTheStoreIsDownAndCompleteWhenItIsSlow(t *testing.T) {
	n, store := startOnS3(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	s.upload("large", noise("large", 5*mib))
	s.evict()
	store.SetDown(true)
	s.refusesToWake("store-unavailable")

	store.SetDelay(100 * time.Millisecond)
	store.SetDown(false)
	s.awaitServing()
	s.hasRows(mainDB, "kept")
	s.hasFile("large", noise("large", 5*mib))
}

func TestARestoreGoesOnAfterItsRequestHasGone(t *testing.T) {
	n, store := startOnS3(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	s.fill(mainDB, 5)
	s.evict()

	store.SetDelay(300 * time.Millisecond)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	request := rig.Background(func() rig.Reply { return n.Do(n.Request(http.MethodGet, ada, "/ping", "").WithContext(ctx)) })
	n.AwaitState(ada, "restoring")
	leave()
	rig.Equal(t, "the request was abandoned", errors.Is(request().Err, context.Canceled), true)
	n.AwaitWaiting(ada, 0)
	store.SetDelay(0)
	n.AwaitHost(ada, "on this disk", func(h wire.Host) bool { return h.State == "awake" || h.State == "asleep" })
	s.hasRows(mainDB, "kept")
	s.hasFiller(mainDB, 5)
}

func TestAFullDiskAcknowledgesNothingUnsavedAndWritesResume(t *testing.T) {
	t.Parallel()
	for name, on := range map[string]func(t *testing.T, disk string) rig.Options{
		"under the store": func(_ *testing.T, disk string) rig.Options {
			return rig.Options{Flags: []string{"--store", "file://" + disk}}
		},
		"under the node": func(t *testing.T, disk string) rig.Options {
			return rig.Options{Data: disk, Flags: []string{"--store", "file://" + rig.Dir(t)}}
		},
		"under both": func(_ *testing.T, disk string) rig.Options { return rig.Options{Data: disk} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := rig.Dir(t)
			mount(t, "tmpfs", disk, "tmpfs", 0, "size=64m,mode=755")
			rig.Must(t, os.Mkdir(filepath.Join(disk, "torpor"), 0o755))
			opts := on(t, filepath.Join(disk, "torpor"))
			opts.Flags = append(opts.Flags, shortSave, "--min-free-disk=1MiB")
			s := deploy(t, rig.Start(t, opts), ledger(t))
			var saved receipts
			clients := saved.write(s)
			clients.await(30)

			ballast := filepath.Join(disk, "ballast")
			if err := os.WriteFile(ballast, make([]byte, 64*mib), 0o644); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("filling the disk gave %v", err)
			}
			rig.Await(t, "writes to be refused", func() bool { return clients.refused.Load() >= 8 })
			clients.stop()
			if name == "under the store" {
				// Where the node's disk is full, the app's own writes fail first, and it gives the reason.
				s.n.Post(ada, "/rows", "refused").Refused(t, "not-saved")
				rig.Contains(t, s.n.Run("host", "show", ada), "no space left on device")
			}
			rig.Must(t, os.Remove(ballast))

			attempt := 0
			rig.Await(t, "writes to resume", func() bool { attempt++; return saved.add(s, "resumed"+strconv.Itoa(attempt)) })
			clients = saved.write(s)
			clients.await(30)
			clients.stop()
			s.loseDisk()
			saved.areHonoured(s)
		})
	}
}
