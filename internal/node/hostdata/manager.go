// Package hostdata looks after hosts' data on one node: which copy to trust,
// when a new epoch begins, and when a copy may go.
package hostdata

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/inotify"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
)

// proposeTimeout bounds the wait for one command to commit.
const proposeTimeout = 15 * time.Second

// Cluster is the replicated state.
type Cluster interface {
	State() *state.State
	Propose(context.Context, state.Command) (*state.State, error)
}

// Limits bounds what custody waits for and keeps.
type Limits struct {
	// SaveWait is how long an answer may wait at the gate.
	SaveWait time.Duration
	// Sleepers are evicted while they hold more than SleepingBytes, or the disk has less than FreeBytes.
	SleepingBytes, FreeBytes int64
	Import                   datafolder.Limits
}

// DefaultLimits are above real use.
var DefaultLimits = Limits{SaveWait: 30 * time.Second, SleepingBytes: 1 << 40, FreeBytes: 1 << 30, Import: datafolder.DefaultLimits}

// Config is what a Keeper works with.
type Config struct {
	Cluster    Cluster
	Guard      *leaseguard.Guard
	Region     string
	Store      store.Store
	Repository *history.Repository
	// RemoteStore returns another region's store, to read a host that is moving here.
	RemoteStore func(region string) store.Store
	// Hosts holds a folder per incarnation, Aside those that are no longer
	// trusted, and Scratch, which must exist, what need not outlive the process.
	Hosts, Aside, Scratch string
	// Boot identifies the running kernel.
	Boot    string
	Limits  Limits
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Manager is one node's custody of data.
type Manager struct {
	cfg     Config
	hub     *inotify.Hub
	library *history.Repository
	metrics metrics

	// ctx ends with Close, and work counts what runs in the background.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// tidySlots bounds how many histories are tidied at once.
	tidySlots chan struct{}
	attention chan struct{}

	mu       sync.Mutex
	open     map[string]*Data
	unnoted  map[state.HostRef]claim.Position
	tidying  map[string]*tidyJob
	sleepers roster
	damaged  map[state.HostRef]damage
}

// NewManager returns a Keeper that has touched no host yet.
func NewManager(cfg Config) (*Manager, error) {
	if err := disk.MkdirAll(cfg.Hosts, 0o700); err != nil {
		return nil, err
	}
	hub, err := inotify.NewHub()
	if err != nil {
		return nil, err
	}
	k := &Manager{
		cfg: cfg, hub: hub, library: cfg.Repository,
		tidySlots: make(chan struct{}, 2), attention: make(chan struct{}, 1),
		damaged: map[state.HostRef]damage{},
		open:    map[string]*Data{}, unnoted: map[state.HostRef]claim.Position{}, tidying: map[string]*tidyJob{},
	}
	k.ctx, k.stop = context.WithCancel(context.Background())
	k.metrics = newMetrics(cfg.Metrics, k)
	return k, nil
}

// Close ends the background work. Every host must have stopped.
func (k *Manager) Close() error {
	k.mu.Lock()
	k.stop()
	k.mu.Unlock()
	k.work.Wait()
	return k.hub.Close()
}

// background starts work unless the Keeper is closed. It runs under mu.
func (k *Manager) background(work func()) bool {
	if k.ctx.Err() == nil {
		k.work.Go(work)
	}
	return k.ctx.Err() == nil
}

func (k *Manager) dir(ref state.HostRef) hostdir.Dir { return hostdir.In(k.cfg.Hosts, ref.Incarnation) }

// guard returns nil only if this enrollment may still act on the store.
func (k *Manager) guard(ctx context.Context) error {
	return k.cfg.Guard.Current().Witness(ctx, k.cfg.Store)
}

// self returns the node's newest enrollment.
func (k *Manager) self() claim.Holder { return k.cfg.Guard.Current().Holder }

func (k *Manager) propose(ctx context.Context, cmd state.Command) (*state.State, error) {
	ctx, cancel := context.WithTimeout(ctx, proposeTimeout)
	defer cancel()
	return k.cfg.Cluster.Propose(ctx, cmd)
}

// scratch lends use an empty folder.
func (k *Manager) scratch(use func(dir string) error) error {
	dir, err := os.MkdirTemp(k.cfg.Scratch, "")
	if err != nil {
		return err
	}
	return errors.Join(use(dir), disk.RemoveAll(dir))
}

// coded gives an error from the store side the code that users see.
func coded(err error) error {
	switch {
	case errors.Is(err, history.ErrDamaged):
		return fault.New(fault.DataDamaged, "%w", err)
	case fault.CodeOf(err) == fault.Internal, fault.CodeOf(err) == fault.Unavailable:
		return fault.New(fault.StoreUnavailable, "%w", err)
	}
	return err
}
