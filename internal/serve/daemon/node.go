package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"torpor/actors"
	"torpor/actors/host"
	"torpor/cluster"
	"torpor/internal/core/state"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/service"
	"torpor/internal/serve/wire"
	"torpor/internal/system/build"
	"torpor/internal/system/custody"
	"torpor/internal/system/door"
	"torpor/internal/system/launch"
	"torpor/internal/system/nodedir"
	"torpor/internal/system/process"
	"torpor/internal/system/store"
)

// node is one running daemon.
type node struct {
	opts    *options
	log     *slog.Logger
	metrics *prometheus.Registry

	edgePort, apiPort net.Listener
	dir               *nodedir.Dir
	runtime           *process.Runtime
	builds            *build.Shelf
	cluster           *cluster.Node
	member            state.Node
	store             store.Store
	keeper            *custody.Keeper
	token             string
	tree              *actors.Tree
	service           *service.Service

	// failed takes the error of a part that cannot go on.
	failed chan error
	// closers undo the start, last first.
	closers []func() error
}

// start returns a node that serves. If it fails it leaves nothing running.
func start(ctx context.Context, opts *options, log *slog.Logger) (*node, error) {
	n := &node{opts: opts, log: log, metrics: prometheus.NewRegistry(), failed: make(chan error, 2)}
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A taken port must not leave a new folder behind, and a second daemon on
	// one folder should hear of that rather than of the ports.
	steps := []func(context.Context) error{n.openPorts, n.openFolder}
	if nodedir.Exists(opts.data) {
		slices.Reverse(steps)
	}
	for _, step := range append(steps, n.openRuntime, n.openCluster, n.enroll, n.openStore, n.openCustody, n.plantActors, n.serve, n.tidy, n.watchDisk) {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, n.close())
		}
	}
	log.Info("ready", "listen", n.edgePort.Addr().String(), "api", n.apiPort.Addr().String(),
		"node", n.member.Name, "data", n.dir.Path, "version", cli.Version())
	return n, nil
}

// run waits for ctx to end or a part to fail, and then stops every host with evidence.
func (n *node) run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-n.failed:
	case err = <-n.cluster.Failed():
	}
	n.log.Info("shutting down")
	if err = errors.Join(err, n.close()); err == nil {
		n.log.Info("stopped")
	}
	return err
}

func (n *node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

func (n *node) close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (n *node) openRuntime(context.Context) (err error) {
	n.runtime, err = process.Open(process.Options{
		Dir: n.dir.Path, NodeID: n.dir.ID, UIDBase: n.opts.uidBase, NoCgroups: n.opts.noCgroups, Log: n.log,
	})
	if err != nil {
		return err
	}
	n.onClose(n.runtime.Close)
	for _, note := range n.runtime.Capabilities().Notes {
		n.log.Warn(note)
	}
	n.builds, err = build.Open(n.dir.Builds(), n.opts.builds)
	return err
}

func (n *node) openCluster(context.Context) (err error) {
	n.cluster, err = cluster.Open(cluster.Config{
		Dir: n.dir.Raft(), ID: n.dir.ID, SnapshotEvery: uint64(n.opts.snapshotEvery), Log: n.log, Metrics: n.metrics,
	})
	if err == nil {
		n.onClose(n.cluster.Close)
	}
	return err
}

func (n *node) plantActors(context.Context) error {
	launcher := launch.New(n.dir.Hosts(), n.keeper, n.runtime, n.builds, n.opts.launch, n.log)
	n.tree = actors.Start(host.Config{
		Cluster: n.cluster, Self: n.member.Holder(), Launcher: launcher, Keeper: n.keeper, Lobby: door.NewLobby(n.opts.door),
		MaxBusy: n.opts.maxBusy, Log: n.log, Metrics: n.metrics,
	})
	can := n.runtime.Capabilities()
	n.service = &service.Service{
		Cluster: n.cluster, Actors: n.tree.Hosts, Keeper: n.keeper, Builds: n.builds, MemoryLimit: can.MemoryLimit,
		Self: wire.Node{
			Name: n.member.Name, Region: n.member.Region, Enrollment: n.member.Enrollment, Version: cli.Version(),
			Listen: n.edgePort.Addr().String(), Containment: "process-group", Isolated: can.Isolated,
		},
	}
	if can.Cgroups {
		n.service.Self.Containment = "cgroup"
	}
	return nil
}
