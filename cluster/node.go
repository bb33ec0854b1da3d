// Package cluster replicates Torpor's state with Raft. A single machine is a
// cluster with one voter.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/bbolt"

	"torpor/cluster/internal/codec"
	"torpor/internal/core/state"
	"torpor/internal/system/disk"
)

const (
	heartbeatTimeout = 500 * time.Millisecond
	cachedEntries    = 1024
	keptSnapshots    = 2
)

// Config describes one member.
type Config struct {
	// Dir holds the log and the snapshots.
	Dir string
	ID  string
	// SnapshotEvery is the number of log entries between snapshots.
	SnapshotEvery uint64
	Log           *slog.Logger
	Metrics       prometheus.Registerer
}

// Node is this process's member of the cluster.
type Node struct {
	raft    *raft.Raft
	fsm     *fsm
	store   *raftboltdb.BoltStore
	log     *slog.Logger
	leading atomic.Bool

	stop    context.CancelFunc
	closing <-chan struct{}
	running sync.WaitGroup
}

// Open resumes the member stored in cfg.Dir, or founds a cluster of one there.
func Open(cfg Config) (*Node, error) {
	if err := disk.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	logPath := filepath.Join(cfg.Dir, "log.db")
	if _, err := os.Stat(logPath); errors.Is(err, fs.ErrNotExist) {
		// Raft would start from the snapshot alone, and forget all that followed it.
		if snapshots, _ := os.ReadDir(filepath.Join(cfg.Dir, "snapshots")); len(snapshots) > 0 {
			return nil, fmt.Errorf("%s is missing, and with it every change since the last snapshot; put it back", logPath)
		}
	}
	store, err := raftboltdb.New(raftboltdb.Options{
		Path:        logPath,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("open the Raft log in %s: %w", cfg.Dir, err)
	}
	n := &Node{fsm: newFSM(), store: store, log: cfg.Log}
	if err := n.start(cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("start Raft in %s: %w", cfg.Dir, err), n.fsm.err(), store.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	n.stop, n.closing = stop, ctx.Done()
	n.running.Go(func() { n.followLeadership(ctx) })
	n.registerMetrics(cfg.Metrics)
	return n, nil
}

func (n *Node) start(cfg Config) error {
	conf := raftConfig(cfg)
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(cfg.Dir, keptSnapshots, conf.Logger)
	if err != nil {
		return err
	}
	entries, err := raft.NewLogCache(cachedEntries, n.store)
	if err != nil {
		return err
	}
	// A cluster of one has no peer to call, so it opens no port.
	address, transport := raft.NewInmemTransport(raft.ServerAddress(cfg.ID))
	founded, err := raft.HasExistingState(entries, n.store, snapshots)
	if err != nil {
		return err
	}
	if !founded {
		members := raft.Configuration{Servers: []raft.Server{{ID: conf.LocalID, Address: address}}}
		if err := raft.BootstrapCluster(conf, entries, n.store, snapshots, transport, members); err != nil {
			return err
		}
		if err := disk.SyncDir(cfg.Dir); err != nil {
			return err
		}
	}
	if n.raft, err = n.resume(conf, entries, snapshots, transport); err != nil {
		return err
	}
	// Lowering the timeout makes Raft look for a leader at once, which spares a
	// lone voter the wait for a heartbeat that cannot come.
	reloaded := n.raft.ReloadableConfig()
	reloaded.HeartbeatTimeout = heartbeatTimeout
	return n.raft.ReloadConfig(reloaded)
}

// resume makes an error of Raft's panic at a gap in the log, which it meets
// when it falls back from a damaged snapshot to an older one.
func (n *Node) resume(conf *raft.Config, entries raft.LogStore, snapshots raft.SnapshotStore, transport raft.Transport) (_ *raft.Raft, err error) {
	defer func() {
		reason := recover()
		if cause, ok := reason.(error); ok && errors.Is(cause, raft.ErrLogNotFound) {
			err = errors.New("the newest snapshot is missing or unreadable, and the log does not reach back to an older one; restore the folder from a backup")
		} else if reason != nil {
			panic(reason)
		}
	}()
	return raft.NewRaft(conf, n.fsm, entries, n.store, snapshots, transport)
}

func raftConfig(cfg Config) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(cfg.ID)
	conf.Logger = raftLogger(cfg.Log)
	conf.HeartbeatTimeout = heartbeatTimeout + time.Millisecond
	conf.ElectionTimeout = conf.HeartbeatTimeout
	conf.LeaderLeaseTimeout = heartbeatTimeout
	conf.BatchApplyCh = true
	conf.MaxAppendEntries = 256
	conf.SnapshotInterval = time.Second
	conf.SnapshotThreshold = cfg.SnapshotEvery
	conf.TrailingLogs = cfg.SnapshotEvery
	return conf
}

func (n *Node) followLeadership(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case elected := <-n.raft.LeaderCh():
			n.leading.Store(false)
			// Only after a barrier does the state hold all that earlier terms committed.
			n.leading.Store(elected && n.wait(ctx, n.raft.Barrier(0)) == nil && n.fsm.err() == nil)
			n.fsm.watchers.publish(state.Changes{}, true)
		}
	}
}

// State returns the newest state that this node has applied. It takes no lock.
func (n *Node) State() *state.State { return n.fsm.current.Load() }

// Leading reports whether this node is the leader and has applied the whole log.
func (n *Node) Leading() bool { return n.leading.Load() }

// AwaitLeading returns the state once Leading is true.
func (n *Node) AwaitLeading(ctx context.Context) (*state.State, error) {
	if _, err := n.Await(ctx, func(*state.State) bool { return n.Leading() || n.fsm.err() != nil }); err != nil {
		return nil, err
	}
	return n.State(), n.fsm.err()
}

// Failed delivers the error after which the node applies nothing more.
func (n *Node) Failed() <-chan error { return n.fsm.failed }

// Close leaves the log ready for the next Open.
func (n *Node) Close() error {
	n.stop()
	err := n.raft.Shutdown().Error()
	n.running.Wait()
	return errors.Join(err, n.store.Close())
}

func isNewer(err error) bool { return errors.Is(err, codec.ErrNewer) }
