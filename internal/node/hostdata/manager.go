// Package hostdata manages hosts' data on one node: it opens, saves, moves and
// removes the local copies, and begins epochs. Package trust decides which copy to use.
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
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/inotify"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/meter"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
	"torpor/internal/storage/store"
)

// proposeTimeout bounds the wait for one command to commit.
const proposeTimeout = 15 * time.Second

// readAheadBytes bounds the output that waits at all the gates of the node.
const readAheadBytes = 128 << 20

// Cluster is the replicated state.
type Cluster interface {
	State() *state.State
	Propose(context.Context, state.Command) (*state.State, error)
}

// Limits bounds what a Manager waits for and keeps.
type Limits struct {
	// SaveWait is how long an answer may wait at the gate.
	SaveWait time.Duration
	// Sleepers are evicted while they use more than SleepingBytes, or the disk has less than FreeBytes.
	SleepingBytes, FreeBytes int64
	Import                   datafolder.Limits
}

// DefaultLimits are above real use.
var DefaultLimits = Limits{SaveWait: 30 * time.Second, SleepingBytes: 1 << 40, FreeBytes: 1 << 30, Import: datafolder.DefaultLimits}

// Config is what a Manager works with.
type Config struct {
	Cluster    Cluster
	Guard      *leaseguard.Guard
	Region     string
	Store      store.Store
	Repository *history.Repository
	// StoreFolder, if set, returns the folder of Store, or "" if that is not on this machine.
	StoreFolder func() string
	// RemoteStore returns another region's store, to read a host that is moving here.
	RemoteStore func(region string) store.Store
	// Hosts contains a folder per incarnation, Aside those that are no longer
	// trusted, and Scratch, which must exist, what need not outlive the process.
	Hosts, Aside, Scratch string
	// Spares has the copies on which nothing runs. It must be on the filesystem of Hosts.
	Spares string
	// Owner returns who must own the files of the host with a serial, or nil for the daemon's own user.
	Owner func(serial uint64) *history.Owner
	// SureTime gives the time by which old points and folders expire. It does not follow a wall clock that jumps ahead.
	SureTime func() time.Time
	// Boot identifies the running kernel.
	Boot    string
	Meter   *meter.Meter
	Limits  Limits
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Manager manages the data of all hosts on one node.
type Manager struct {
	cfg        Config
	hub        *inotify.Hub
	times      replica.Times
	readAhead  *replica.Buffers
	repository *history.Repository
	metrics    metrics

	// ctx ends with Close, and work counts what runs in the background.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// compactSlots bounds how many histories are compacted at once.
	compactSlots chan struct{}
	attention    chan struct{}
	// woken tells guardReserve of a wake.
	woken chan struct{}
	// ballast is given up so that hosts can be stopped and deleted on a full disk.
	ballast *disk.Ballast
	// noticedAs is the enrollment under which Upkeep last looked at every claim.
	noticedAs claim.Holder

	mu          sync.Mutex
	open        map[string]*Data
	unreported  map[state.HostRef]claim.Position
	compactions map[string]*compactJob
	sleepers    sleeperSet
	damaged     map[state.HostRef]damage
	spares      map[string]*spare
	standbys    map[string]*standby
	// trailing counts the passes of standbys that are under way.
	trailing int
	// stopped has the hosts that have stopped since their standbys were last thought about.
	stopped  map[string]state.HostRef
	expiries map[string]expiry
	// firstExpiry is no later than the earliest of expiries.
	firstExpiry int64
}

// NewManager returns a Manager that has touched no host yet.
func NewManager(cfg Config) (*Manager, error) {
	if err := disk.MkdirAll(cfg.Hosts, 0o700); err != nil {
		return nil, err
	}
	times, err := replica.ProbeTimes(cfg.Scratch)
	if err != nil {
		// A full disk must not keep the node from starting.
		cfg.Log.Warn("could not try out the disk's file times, so open files are read for every answer", "error", err)
	}
	limits, err := inotify.KernelLimits()
	if err != nil {
		return nil, err
	}
	if failpoint.Active("few-watches", "node") {
		limits.Watches, limits.WatchesPerTree = 48, 16
	}
	hub, err := inotify.NewHub(limits)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		cfg: cfg, hub: hub, times: times, readAhead: replica.NewBuffers(readAheadBytes), repository: cfg.Repository,
		compactSlots: make(chan struct{}, 2), attention: make(chan struct{}, 1),
		damaged: map[state.HostRef]damage{},
		open:    map[string]*Data{}, unreported: map[state.HostRef]claim.Position{}, compactions: map[string]*compactJob{},
	}
	m.spares, m.standbys, m.stopped = map[string]*spare{}, map[string]*standby{}, map[string]state.HostRef{}
	m.expiries, m.firstExpiry = map[string]expiry{}, noExpiry
	if err := m.findSpares(); err != nil {
		return nil, errors.Join(err, hub.Close())
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.metrics = newMetrics(cfg.Metrics, m)
	m.woken, m.ballast = make(chan struct{}, 1), disk.NewBallast(cfg.Scratch)
	m.work.Go(m.guardReserve)
	return m, nil
}

// Close ends the background work. Every host must have stopped.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.work.Wait()
	m.ballast.Close()
	return m.hub.Close()
}

// background starts work unless the Manager is closed. The caller has locked mu.
func (m *Manager) background(work func()) bool {
	if m.ctx.Err() == nil {
		m.work.Go(work)
	}
	return m.ctx.Err() == nil
}

func (m *Manager) dir(ref state.HostRef) hostdir.Dir { return hostdir.In(m.cfg.Hosts, ref.Incarnation) }

// guard returns nil only if this enrollment may still act on the store.
func (m *Manager) guard(ctx context.Context) error {
	return m.cfg.Guard.Current().Witness(ctx, m.cfg.Store)
}

// self returns the node's newest enrollment.
func (m *Manager) self() claim.Holder { return m.cfg.Guard.Current().Holder }

func (m *Manager) propose(ctx context.Context, cmd state.Command) (*state.State, error) {
	ctx, cancel := context.WithTimeout(ctx, proposeTimeout)
	defer cancel()
	return m.cfg.Cluster.Propose(ctx, cmd)
}

// scratch calls use with an empty folder, and then removes the folder.
func (m *Manager) scratch(use func(dir string) error) error {
	dir, err := os.MkdirTemp(m.cfg.Scratch, "")
	if err != nil {
		return err
	}
	return errors.Join(use(dir), disk.RemoveAll(dir))
}

// coded gives an error from the store side the code that users see.
func coded(err error) error {
	_, named := errors.AsType[lifecycle.Failure](err)
	switch {
	case named:
	case errors.Is(err, history.ErrDamaged):
		return fault.New(fault.DataDamaged, "%w", err)
	case fault.CodeOf(err) == fault.Internal, fault.CodeOf(err) == fault.Unavailable:
		return fault.New(fault.StoreUnavailable, "%w", err)
	}
	return err
}
