// Package wake carries out one wake of one host, from the note on disk that
// it has begun to the record that it is over. When to do so is not its concern.
//
// Begin with wake.go, which lists the steps in order.
package wake

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/cluster"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/trial"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/process"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/meter"
	"torpor/internal/node/recorder"
	"torpor/internal/node/storejobs"
	"torpor/internal/storage/build"
)

// Limits bounds what the hosts of one node may use.
type Limits struct {
	// Wakes is how many may be starting at once; the others wait.
	Wakes       int
	HookTimeout time.Duration
	LogBytes    int64
}

// DefaultLimits are above real use.
var DefaultLimits = Limits{Wakes: 128, HookTimeout: 10 * time.Minute, LogBytes: 8 << 20}

// Launcher starts the hosts of one node.
type Launcher struct {
	hosts   string
	manager *hostdata.Manager
	runtime *process.Runtime
	builds  *build.Cache
	limits  Limits
	log     *slog.Logger

	// Logs has the lines of all hosts.
	Logs hostlog.Feed

	startSlots   startSlots
	services     Services
	baselines    baselines
	strains      strains
	writeWatcher WriteWatcher
	meter        *meter.Meter
	// A large folder is slow to measure, and must not delay the measuring of memory.
	memoryPacer, diskPacer pacer
	// noSwap tells the operator once what swap would gain.
	noSwap sync.Once
	// unconfirmed maps a trial's id to its lifecycle.Failure, if undoing the trial was proposed and the outcome is unknown.
	unconfirmed sync.Map
}

// Services is what a wake uses beyond the node's own disk and processes.
type Services struct {
	Cluster   *cluster.Node
	Guard     *leaseguard.Guard
	StoreJobs *storejobs.Runner
	Timelines *recorder.Recorder
	Key       crypt.Key
	// Failures counts failed wakes and crashes by reason.
	Failures *prometheus.CounterVec
}

// Connect gives the launcher its services. It must precede the first run.
func (l *Launcher) Connect(services Services) { l.services = services }

// New returns a launcher that keeps its hosts in the folder hosts.
func New(hosts string, manager *hostdata.Manager, runtime *process.Runtime, builds *build.Cache, limits Limits, log *slog.Logger) *Launcher {
	return &Launcher{
		hosts: hosts, manager: manager, runtime: runtime, builds: builds, limits: limits, log: log,
		memoryPacer: make(pacer, 1), diskPacer: make(pacer, 1),
		startSlots: newStartSlots(limits.Wakes), baselines: baselines{byApp: map[string]trial.Tally{}},
	}
}

// CountWith has the meter count what the hosts' processes use. It must precede the first run.
func (l *Launcher) CountWith(m *meter.Meter) { l.meter = m }

// Host is what the node has of one incarnation between its wakes.
type Host struct {
	*Launcher
	name        string
	incarnation string
	dir         hostdir.Dir
	// Log takes the app's output and the node's notes about it.
	Log *hostlog.Log
	// Timeline takes the notes that are to outlast the log.
	Timeline *recorder.Timeline
	// baseline is how the host answered on its last build that had passed.
	baseline trial.Tally
}

func (h *Host) ref() state.HostRef { return state.HostRef{Name: h.name, Incarnation: h.incarnation} }

// Host returns a handle, and touches no file.
func (l *Launcher) Host(name, incarnation string) *Host {
	h := &Host{Launcher: l, name: name, incarnation: incarnation, dir: hostdir.In(l.hosts, incarnation)}
	h.Log = l.Logs.Log(l.LogOrigin(name, incarnation), l.limits.LogBytes)
	h.Timeline = l.services.Timelines.Timeline(h.ref(), h.Log)
	return h
}

// LogOrigin returns where an incarnation's log is.
func (l *Launcher) LogOrigin(name, incarnation string) hostlog.Origin {
	return hostlog.Origin{Host: name, Incarnation: incarnation, Dir: string(hostdir.In(l.hosts, incarnation))}
}

// Record returns what the disk says about the host. A record that cannot be
// read proves nothing; the stop that follows says what is wrong with it.
func (h *Host) Record() lifecycle.Record {
	record, _ := h.dir.Read()
	return lifecycle.Record{Proof: record.Proof, Health: h.dir.Health()}
}

// ReadLog reads the host's log as hostlog.Read does.
func (h *Host) ReadLog(ctx context.Context, tail int, follow bool, emit func([]hostlog.Line) error) error {
	return hostlog.Read(ctx, string(h.dir), tail, follow, emit)
}
