// Package storejobs does the cluster's work on a region's store. Only a node of
// the region can reach that store, so the leader sends the job to one of them.
package storejobs

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/meter"
	"torpor/internal/storage/build"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
)

// Cluster is the replicated state.
type Cluster interface {
	State() *state.State
	While(context.Context, func(*state.State) bool) (context.Context, context.CancelFunc)
}

// Config is what a Runner works with.
type Config struct {
	Cluster Cluster
	Peers   *rpc.Exchange
	// ID and Region are this node's.
	ID, Region string
	Guard      *leaseguard.Guard
	Store      *store.Switch
	Repository *history.Repository
	Key        crypt.Key
	Builds     *build.Cache
	Meter      *meter.Meter
	// SureTime gives the time by which old uploads are swept. It does not follow a wall clock that jumps ahead.
	SureTime func() time.Time
	// NoImages says why this node, if it is a worker, cannot run images.
	NoImages string
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Runner runs jobs for its own region, and sends them to the others.
type Runner struct {
	cfg     Config
	catalog *catalog.Catalog
	fetches batch.Group[string, rpc.Nothing]
	fetched fetchCounts

	// cataloging is locked while the catalog is written or builds are swept or erased, and guards uploaded: the builds that the store is known to have.
	cataloging sync.Mutex
	uploaded   map[string]bool
	copying    sync.Mutex
}

// Kind is what a job is for.
type Kind string

// The jobs. Those about a host name it, and its duty if it has one.
const (
	// Probe shows that the store answers.
	Probe Kind = "probe"
	// Mark writes the fence marker of Node.
	Mark Kind = "mark"
	// Challenge writes an object that a joining node must find.
	Challenge Kind = "challenge"
	Catalog   Kind = "catalog"

	WriteRecord Kind = "describe"
	Bury        Kind = "bury"
	Clear       Kind = "clear"
	Erase       Kind = "erase"
	// Expire removes all that is left of remains.
	Expire Kind = "expire"

	// Prepare founds a migration's new store, Settle shows that a node follows
	// the migration's current phase, and Copy fills the new store.
	Prepare    Kind = "prepare"
	AwaitPhase Kind = "settle"
	Copy       Kind = "copy"
)

// Job is one piece of work on a region's store.
type Job struct {
	Kind      Kind
	Region    string
	Host      state.HostRef
	Duty      claim.Duty
	Node      claim.Holder
	Challenge string
	// Index is a place in the log that the runner must have applied.
	Index uint64
}

var jobCall = rpc.Declare[Job, rpc.Nothing]("Tend", rpc.Controls)

// New returns a Runner that answers other nodes from now on.
func New(cfg Config) *Runner {
	s := &Runner{cfg: cfg, catalog: catalog.New(cfg.Store, cfg.Key), fetched: newFetchCounts(cfg.Metrics)}
	jobCall.Serve(cfg.Peers, func(ctx context.Context, _ mesh.Peer, job Job) (rpc.Nothing, error) {
		return rpc.Nothing{}, s.run(ctx, job)
	})
	searchCall.Serve(cfg.Peers, s.serveSearch)
	readCall.Serve(cfg.Peers, s.serveRead)
	platformCall.Serve(cfg.Peers, s.servePlatform)
	eraseCall.Serve(cfg.Peers, s.serveErase)
	return s
}

// Send has any node of the job's region run it.
func (s *Runner) Send(ctx context.Context, job Job) error {
	return s.inRegion(ctx, job.Region, func(ctx context.Context, node state.Node) error { return s.SendTo(ctx, node, job) })
}

// SendTo has one node run a job.
func (s *Runner) SendTo(ctx context.Context, node state.Node, job Job) error {
	job.Region, job.Index = node.Region, s.cfg.Cluster.State().Meta().Index
	_, err := jobCall.Call(ctx, s.cfg.Peers, node.ID, job)
	return err
}

// inRegion tries the region's store nodes, this node first, until one has answered.
func (s *Runner) inRegion(ctx context.Context, region string, ask func(context.Context, state.Node) error) error {
	nodes := s.cfg.Cluster.State().StoreNodes(region)
	if i := slices.IndexFunc(nodes, s.isSelfWithStore); i >= 0 {
		return ask(ctx, nodes[i])
	}
	return s.inTurn(ctx, region, nodes, ask)
}

func (s *Runner) isSelfWithStore(n state.Node) bool { return n.ID == s.cfg.ID && !n.Pulse.StoreDown }

// inTurn tries a region's store nodes in order, until one has answered.
func (s *Runner) inTurn(ctx context.Context, region string, nodes []state.Node, ask func(context.Context, state.Node) error) error {
	err := fault.New(fault.Unavailable, "no control node or worker of region %s is up; see: torpor node list", region)
	for _, node := range nodes {
		asking, cancel := s.cfg.Cluster.While(ctx, func(now *state.State) bool {
			current, _ := now.Node(node.Name)
			return now.IsUp(current)
		})
		err = ask(asking, node)
		cancel()
		if !errors.Is(err, rpc.ErrNoAnswer) || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (s *Runner) run(ctx context.Context, job Job) error {
	now := s.cfg.Cluster.State()
	region, known := now.Region(s.cfg.Region)
	if !known || job.Region != region.Name || now.Meta().Index < job.Index {
		return fault.New(fault.Unavailable, "the node is not in region %s, or has not caught up", job.Region)
	}
	switch job.Kind {
	case Probe:
		return s.guard(ctx)
	case Mark:
		return s.mark(ctx, now, job.Node)
	case Challenge:
		return store.Challenge(ctx, s.cfg.Store, job.Challenge)
	case Catalog:
		return s.writeCatalog(ctx)
	case WriteRecord, Bury, Clear, Erase:
		return s.runHostJob(ctx, now, job)
	case Expire:
		return s.expire(ctx, now, job.Host.Incarnation)
	case Prepare:
		return s.prepare(ctx, region)
	case AwaitPhase:
		return s.awaitPhase(ctx, region)
	case Copy:
		return s.copy(ctx, region)
	}
	return fault.New(fault.Conflict, "the node does not know the job %.40q; upgrade it", job.Kind)
}

// guard returns nil only if this node's enrollment may still act on the store, and the store is the region's.
func (s *Runner) guard(ctx context.Context) error {
	return s.cfg.Guard.Current().Witness(ctx, s.cfg.Store)
}

// mark looks at the store afterwards, since a marker in an unmounted folder or the wrong bucket fences nobody.
func (s *Runner) mark(ctx context.Context, now *state.State, node claim.Holder) error {
	if now.Standing(node) {
		return fault.New(fault.Stale, "node %s has no fence", node.Node)
	}
	if err := store.Fence(ctx, s.cfg.Store, store.Enrollment{Cluster: now.Meta().ClusterID, Number: node.Enrollment}); err != nil {
		return err
	}
	return s.guard(ctx)
}
