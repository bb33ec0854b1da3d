// Package cluster replicates Torpor's state with Raft. A single machine is a
// cluster with one voter.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
	"torpor/internal/machine/disk"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

const (
	heartbeatTimeout = 500 * time.Millisecond
	cachedEntries    = 1024
	keptSnapshots    = 2
)

// Config describes one member.
type Config struct {
	// Dir contains the log and the snapshots.
	Dir string
	// Found starts a cluster of one if Dir has none. Otherwise a new member waits for a leader to send it the log.
	Found bool
	Mesh  *mesh.Mesh
	Peers *rpc.Exchange
	// SnapshotEvery is the least number of log entries between snapshots.
	SnapshotEvery uint64
	Log           *slog.Logger
	Metrics       prometheus.Registerer
}

// Node is this process's member of the cluster.
type Node struct {
	id     string
	raft   *raft.Raft
	fsm    *fsm
	store  *ballastedStore
	peers  *rpc.Exchange
	period atomic.Pointer[leaderPeriod]
	// term is the Raft term in which this node leads, or zero.
	term    atomic.Uint64
	calls   calls
	metrics *metrics

	// Concurrent callers share one barrier, and one refresh.
	barriers, refreshes batch.Work[rpc.Nothing]
	pings               batch.Work[map[string]bool]

	stop    context.CancelFunc
	closing context.Context
	running sync.WaitGroup
}

// Open resumes the member stored in cfg.Dir, or starts a new one there.
func Open(cfg Config) (*Node, error) {
	checked, err := openLog(cfg.Dir)
	if err != nil {
		return nil, err
	}
	applied, err := openAppliedMark(cfg.Dir)
	if err != nil {
		return nil, errors.Join(err, checked.Close())
	}
	store := &ballastedStore{checkedStore: checked, ballast: disk.NewBallast(cfg.Dir)}
	nodeMetrics := newMetrics(cfg.Metrics)
	n := &Node{id: cfg.Mesh.Self().ID, fsm: newFSM(nodeMetrics), store: store, peers: cfg.Peers, metrics: nodeMetrics}
	n.fsm.applied = applied
	store.onDamage = n.fsm.fail
	n.closing, n.stop = context.WithCancel(context.Background())
	store.closing = n.closing
	n.beginPeriod("")
	if err := n.start(cfg); err != nil {
		n.stop()
		return nil, errors.Join(fmt.Errorf("start Raft in %s: %w", cfg.Dir, err), n.fsm.err(), store.Close(), applied.file.Close())
	}
	store.started.Store(true)
	n.running.Go(n.followLeadership)
	n.running.Go(n.followLeaders)
	n.running.Go(func() { n.paceSnapshots(cfg.SnapshotEvery) })
	n.registerGauges(cfg.Metrics)
	n.peers.Follow(n)
	proposeCall.Serve(n.peers, n.serveProposal)
	syncCall.Serve(n.peers, n.serveSync)
	return n, nil
}

func (n *Node) start(cfg Config) (err error) {
	conf := raftConfig(cfg, n.id)
	snapshots, err := openSnapshots(cfg.Dir, conf)
	if err != nil {
		return err
	}
	timed := &timedLog{LogStore: n.store, writes: n.metrics.logWrites}
	entries, err := raft.NewLogCache(cachedEntries, timed)
	if err != nil {
		return err
	}
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: listen(n.closing, cfg.Mesh), MaxPool: 3, MaxRPCsInFlight: 1, Timeout: raftTimeout, Logger: conf.Logger,
	})
	defer func() {
		if err != nil {
			err = errors.Join(err, network.Close())
		}
	}()
	founded, err := raft.HasExistingState(entries, n.store, snapshots)
	if err != nil {
		return err
	}
	if !founded && cfg.Found {
		if err := raft.BootstrapCluster(conf, entries, n.store, snapshots, network, singleVoter(n.id)); err != nil {
			return err
		}
	}
	if err := disk.SyncDir(cfg.Dir); err != nil {
		return err
	}
	replicates := func(peer raft.ServerID, term uint64) bool {
		return n.Term() == term && n.closing.Err() == nil && n.InRaft(string(peer))
	}
	n.raft, err = n.resume(conf, entries, snapshots, transport{network, timed, replicates})
	if err != nil {
		return err
	}
	// Lowering the timeout makes Raft look for a leader at once, which spares a
	// lone voter the wait for a heartbeat that cannot come.
	reloaded := n.raft.ReloadableConfig()
	reloaded.HeartbeatTimeout = heartbeatTimeout
	return n.raft.ReloadConfig(reloaded)
}

// resume starts Raft, and turns its panic at a gap in the log into an error. Raft
// meets such a gap when it falls back from a damaged snapshot to an older one.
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

func raftConfig(cfg Config, id string) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(id)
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

// State returns the newest state that this node has applied. It takes no lock.
func (n *Node) State() *state.State { return n.fsm.current.Load() }

// Failed delivers the error after which the node applies nothing more.
func (n *Node) Failed() <-chan error { return n.fsm.failed }

// Close leaves the log ready for the next Open.
func (n *Node) Close() error {
	n.stop()
	err := n.raft.Shutdown().Error()
	n.running.Wait()
	return errors.Join(err, n.store.Close(), n.fsm.applied.file.Close())
}
