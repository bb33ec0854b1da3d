package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"torpor/actors"
	"torpor/actors/nodes"
	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/egress"
	"torpor/internal/machine/nodedir"
	"torpor/internal/machine/process"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/node/ageclock"
	"torpor/internal/node/capacity"
	"torpor/internal/node/certs"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/meter"
	"torpor/internal/node/recorder"
	"torpor/internal/node/storejobs"
	"torpor/internal/node/wake"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/clientconn"
	"torpor/internal/serve/edge/accesslog"
	"torpor/internal/serve/service"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
)

// node is one running daemon. The parts that its roles do not need stay nil.
type node struct {
	opts    *options
	log     *slog.Logger
	metrics *prometheus.Registry

	edgePort, apiPort, clusterPort net.Listener
	ports                          []int
	// These share out the daemon's descriptors.
	edgeConnections, apiConnections *clientconn.Pool
	outbound                        *egress.Budget
	// tlsPort and ownCerts are nil without their flags.
	tlsPort     net.Listener
	ownCerts    *certs.Files
	certMetrics *certs.Metrics
	// accessLog is nil without its flag.
	accessLog *accesslog.Log
	// api is what answers on the API port, first for a node that is starting.
	api       atomic.Pointer[http.Handler]
	advertise string
	dir       *nodedir.Dir
	mesh      *mesh.Mesh
	peers     *rpc.Exchange
	cluster   *cluster.Node
	guard     *leaseguard.Guard
	member    *nodes.Member
	tree      *actors.Tree
	service   *service.Service
	meter     *meter.Meter

	// These are a control node's or a worker's.
	key       crypt.Key
	clock     *ageclock.Clock
	store     *store.Switch
	storeURL  func() string
	builds    *build.Cache
	storeJobs *storejobs.Runner

	// These are a worker's.
	runtime   *process.Runtime
	hostData  *hostdata.Manager
	launcher  *wake.Launcher
	timelines *recorder.Recorder
	capacity  *capacity.Pool
	// resurvey signals that the hosts' folders should be scanned again.
	resurvey chan struct{}

	stopRenewing func()
	// servers has the function that ends each HTTP server.
	servers []func()
	// failed takes the error of a part that cannot go on.
	failed chan error
	// closers undo the start, last first.
	closers []func() error
}

func (n *node) is(role string) bool { return slices.Contains(n.dir.Roles, role) }

// keepsData reports whether the node has the cluster key and uses its region's store.
func (n *node) keepsData() bool { return n.is(state.Control) || n.is(state.Worker) }

// start returns a node that serves. If it fails it leaves nothing running.
func start(ctx context.Context, opts *options, log *slog.Logger) (*node, error) {
	boundHeap()
	n := &node{
		opts: opts, log: log, metrics: prometheus.NewRegistry(), guard: leaseguard.New(),
		failed: make(chan error, 8), resurvey: make(chan struct{}, 1),
	}
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	n.certMetrics = certs.NewMetrics(n.metrics)
	// A taken port must not leave a new folder behind, and a second daemon on
	// one folder should hear of that rather than of the ports.
	steps := []func(context.Context) error{n.openPorts, n.openFolder}
	if nodedir.Exists(opts.data) {
		slices.Reverse(steps)
	}
	steps = slices.Insert(steps, 0, n.shareDescriptors)
	steps = append(steps, n.openAccessLog, n.serveAPI, n.serveProfiles, n.openMesh, n.becomeMember, n.openRuntime, n.openCluster, n.catchUp, n.openStore, n.openClock, n.openMeter,
		n.openHostData, n.shareCertificates, n.enroll, n.startActors, n.measure, n.serve, n.tidy, n.watchDisk, n.prefetch, n.shedGarbage)
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, n.close())
		}
	}
	log.Info("ready", "listen", n.service.Self.Listen, "listen_tls", n.tlsAddress(), "api", n.apiPort.Addr().String(), "cluster", n.advertise,
		"node", n.dir.Name, "roles", n.dir.Roles, "data", n.dir.Path, "version", cli.Version())
	return n, nil
}

var errRemoved = fault.New(fault.Conflict, "this node has been removed from the cluster; to come back, join with an empty data folder")

// run waits for ctx to end or a part to fail, and then stops every host with evidence.
func (n *node) run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-n.failed:
	case err = <-n.cluster.Failed():
	case <-n.peers.Removed():
		err = errRemoved
	}
	n.log.Info("shutting down")
	err = errors.Join(err, n.close())
	if err == nil {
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
