package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/bbolt"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/failpoint"
)

// diskTimeout is how long a write to the log may take before this node gives up the leadership.
const diskTimeout = 2 * time.Second

// Check returns an error with ErrDamaged if Open would refuse dir as damaged.
func Check(dir string) error {
	store, err := openLog(dir)
	if err != nil {
		return err
	}
	return store.Close()
}

// openLog checks the folder for damage before anything in the log is changed.
func openLog(dir string) (*checkedStore, error) {
	if err := disk.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	snapshots, err := checkSnapshots(dir)
	if err != nil {
		return nil, err
	}
	logPath := filepath.Join(dir, "log.db")
	var lacking unsummed
	info, err := os.Stat(logPath)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case err == nil && info.Size() > 0:
		lacking, err = inspectLog(logPath)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", logPath, err)
		}
	case snapshots > 0:
		// Raft would start from the snapshot alone, and forget all that followed it.
		return nil, fmt.Errorf("%s is missing, and with it every change since the last snapshot; put it back", logPath)
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:        logPath,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("open the Raft log in %s: %w", dir, err)
	}
	store := &checkedStore{BoltStore: bolt}
	if err := store.checkEnd(dir); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", logPath, err), store.Close())
	}
	if err := store.addChecksums(lacking); err != nil {
		return nil, errors.Join(fmt.Errorf("add checksums to %s: %w", logPath, err), store.Close())
	}
	return store, nil
}

// timedLog measures the writes to the log, and notices one that hangs.
type timedLog struct {
	raft.LogStore
	began  atomic.Pointer[time.Time]
	writes prometheus.Observer
}

func (l *timedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *timedLog) StoreLogs(entries []*raft.Log) error {
	now := time.Now()
	l.began.Store(&now)
	defer l.began.Store(nil)
	defer prometheus.NewTimer(l.writes).ObserveDuration()
	failpoint.Pause(context.Background(), "raft-disk", "node")
	return l.LogStore.StoreLogs(entries)
}

func (l *timedLog) hangs() bool {
	began := l.began.Load()
	return began != nil && time.Since(*began) > diskTimeout
}
