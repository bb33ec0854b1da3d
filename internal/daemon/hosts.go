package daemon

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/actors"
	"torpor/actors/host"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/process"
	"torpor/internal/network/admission"
	"torpor/internal/node/capacity"
	"torpor/internal/node/certs"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/recorder"
	"torpor/internal/node/storejobs"
	"torpor/internal/node/wake"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/join"
	"torpor/internal/serve/service"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
	"torpor/internal/storage/history"
)

func (n *node) openRuntime(context.Context) (err error) {
	if !n.is(state.Worker) {
		return nil
	}
	n.runtime, err = process.Open(process.Options{
		Dir: n.dir.Path, NodeID: n.dir.ID, UIDBase: n.opts.uidBase, NoCgroups: n.opts.noCgroups, Log: n.log,
		NoNamespaces: failpoint.Active("no-namespaces", "node"), LocalPorts: n.opts.localPorts, Secrets: n.secrets, Ports: n.listeningPorts, Outbound: n.outbound,
		NoLandlock: failpoint.Active("no-landlock", "node"), PrivateFolders: privateFolders(), PrivateLog: n.accessLogFile(),
	})
	if err != nil {
		return err
	}
	n.onClose(n.runtime.Close)
	can := n.runtime.Capabilities()
	for _, note := range can.Notes {
		n.log.Warn(note)
	}
	if !can.Sandboxed && !can.Landlock && !n.opts.allowNoIsolation {
		return cli.Usagef("the kernel gives this node neither namespaces nor Landlock, so each host could read and change the others' data and the node's keys\n" +
			"run it as root with CAP_SYS_ADMIN, allow unprivileged user namespaces, or use Linux 5.19 with Landlock; to accept the risk, add --allow-no-isolation")
	}
	return nil
}

func (n *node) openHostData(context.Context) (err error) {
	if !n.keepsData() {
		return nil
	}
	n.builds, err = build.Open(n.dir.Builds(), n.opts.builds)
	if err != nil {
		return err
	}
	if err := errors.Join(disk.RemoveAll(n.dir.Scratch()), disk.MkdirAll(n.dir.Scratch(), 0o700)); err != nil {
		return err
	}
	repository := history.NewRepository(n.store, n.key, n.dir.Scratch())
	n.storeJobs = storejobs.New(storejobs.Config{
		Cluster: n.cluster, Peers: n.peers, ID: n.dir.ID, Region: n.dir.Region, Guard: n.guard, SureTime: n.clock.Now,
		Store: n.store, Repository: repository, Key: n.key, Builds: n.builds, Meter: n.meter, NoImages: n.noImages(), Log: n.log, Metrics: n.metrics,
	})
	if !n.is(state.Worker) {
		return nil
	}
	boot, err := process.BootID()
	if err != nil {
		return err
	}
	n.hostData, err = hostdata.NewManager(hostdata.Config{
		Cluster: n.cluster, Guard: n.guard, Region: n.dir.Region, Store: n.store, Repository: repository, RemoteStore: n.storeJobs.RemoteStore,
		Hosts: n.dir.Hosts(), Aside: n.dir.Aside(), Scratch: n.dir.Scratch(), Spares: n.dir.Spares(), Owner: n.ownerOf, Boot: boot,
		SureTime: n.clock.Now, StoreFolder: n.storeFolder, Limits: n.opts.hostData, Meter: n.meter, Log: n.log, Metrics: n.metrics,
	})
	if err != nil {
		return err
	}
	n.onClose(n.hostData.Close)
	if n.opts.capacity.Memory == 0 {
		machine, err := process.MachineMemory()
		if err != nil {
			return err
		}
		// The node must see a leak before the kernel's limit on all hosts makes every host thrash.
		n.opts.capacity.Memory = min(machine/10*8, n.runtime.HostsMemory()/10*9)
	}
	n.capacity = capacity.New(n.opts.capacity)
	n.timelines = recorder.New(recorder.Config{
		State: n.cluster.State, Refresh: n.cluster.Refresh, ID: n.dir.ID, Name: n.dir.Name, Region: n.dir.Region, Hosts: n.dir.Hosts(),
		Store: n.store, RemoteStore: n.storeJobs.RemoteStore, Key: n.key, MayStore: n.mayStoreTimelines, Log: n.log,
	})
	n.spawn(n.timelines.Run)
	n.launcher = wake.New(n.dir.Hosts(), n.hostData, n.runtime, n.builds, n.opts.launch, n.log)
	n.launcher.CountWith(n.meter)
	n.launcher.WatchWrites(n.opts.writeWatcher)
	return nil
}

// mayStoreTimelines is false on a node that hears no leader, which may have missed a purge.
func (n *node) mayStoreTimelines() bool {
	return n.cluster.Leader() != "" && n.storeJobs.ErasesTimelines()
}

func (n *node) startActors(context.Context) error {
	limiter := admission.NewLimiter(n.opts.admission)
	promauto.With(n.metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_requests_waiting", Help: "Requests held for a wake, a stop or another node."},
		func() float64 { return float64(limiter.Waiting()) })
	n.tree = actors.Start(host.Config{
		Cluster: n.cluster, Guard: n.guard, StoreJobs: n.storeJobs, Key: n.key, Launcher: n.launcher, Data: n.hostData, Limiter: limiter, Capacity: n.capacity,
		Timelines: n.timelines, MaxBusy: n.opts.maxBusy, Log: n.log, Metrics: n.metrics,
	}, n.peers, n.mesh, n.clock.Now)
	n.onClose(func() error {
		n.tree.Stop()
		return nil
	})
	n.stopRenewing = n.spawn(n.member.Run)
	n.service = &service.Service{
		Cluster: n.cluster, Mesh: n.mesh, Guard: n.guard, Actors: n.tree.Hosts, StoreJobs: n.storeJobs, Key: n.key, Local: n.tree.Local, Data: n.hostData, Meter: n.meter,
		StoreDown: n.member.StoreDown,
		Timelines: n.timelines,
		Backoffs:  certs.NewFailures(n.cluster, n.peers, n.dir.ID),
		Self:      wire.Node{Name: n.dir.Name, Region: n.dir.Region, Roles: n.dir.Roles, Version: cli.Version(), Listen: n.member.Profile.Listen},
	}
	if n.runtime != nil {
		can := n.runtime.Capabilities()
		n.service.Self.Containment, n.service.Self.Isolated = "process-group", can.Isolated
		n.service.Self.Sandbox = sandboxOf(can)
		if can.Cgroups {
			n.service.Self.Containment = "cgroup"
		}
	}
	if n.is(state.Control) {
		join.Server{Cluster: n.cluster, Mesh: n.mesh, StoreJobs: n.storeJobs, Key: n.key, Lifetime: n.opts.certLifetime}.Serve(n.peers)
	}
	return n.service.OpenTrail(n.dir.UnsentAudit(), n.log)
}

func sandboxOf(can process.Capabilities) string {
	switch {
	case can.Sandboxed:
		return "namespaces"
	case can.Landlock:
		return "landlock"
	}
	return "none"
}

// retire stops the hosts, and tells the cluster so that others take them without waiting for a lease.
func (n *node) retire() error {
	ctx := context.Background()
	leaving := n.member.Leave(ctx)
	stepping, cancel := context.WithTimeout(ctx, lastAnswers)
	defer cancel()
	if err := n.cluster.StepDown(stepping); err != nil {
		n.log.Warn("could not hand the leadership over", "error", err)
	}
	if err := n.tree.StopHosts(ctx); err != nil {
		return err
	}
	n.stopRenewing()
	if leaving {
		if err := n.member.Resign(ctx); err != nil {
			n.log.Warn("could not tell the cluster that this node has stopped, so it will wait for the lease", "error", err)
		}
	}
	return nil
}

// ownerOf returns nil for a host that runs as the daemon's own user.
func (n *node) ownerOf(serial uint64) *history.Owner {
	if !n.runtime.Capabilities().Isolated {
		return nil
	}
	uid, gid := n.runtime.Owner(serial)
	return &history.Owner{UID: uid, GID: gid}
}
