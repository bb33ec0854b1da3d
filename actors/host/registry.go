// Package host runs one supervised actor for each active host of a node. The
// actor performs the lifecycle's effects, and retires when the host is asleep
// with nothing owed, so that a sleeping host costs nothing here.
package host

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/admission"
	"torpor/internal/node/capacity"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/recorder"
	"torpor/internal/node/storejobs"
	"torpor/internal/node/wake"
)

// Config is what a node's host actors work with.
type Config struct {
	Cluster   *cluster.Node
	Guard     *leaseguard.Guard
	StoreJobs *storejobs.Runner
	Key       crypt.Key
	Launcher  *wake.Launcher
	Data      *hostdata.Manager
	Timelines *recorder.Recorder
	Limiter   *admission.Limiter
	Capacity  *capacity.Pool
	MaxBusy   time.Duration
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Registry finds host actors, and spawns them on demand.
type Registry struct {
	cfg        Config
	supervisor *supervise.Supervisor
	metrics    *metrics
	closing    atomic.Bool
	lastAsk    atomic.Uint64
	recent     recent
	// commands maps the key of a scheduled call to its *scheduledCommand, while that is under way.
	commands sync.Map

	// entries maps an incarnation to its *entry. Warm requests read it without mu.
	entries sync.Map
	mu      sync.Mutex
}

// entry is what others share with a host's actor.
type entry struct {
	ref   state.HostRef
	app   string
	queue *admission.Queue
	actor supervise.Ref[message]
	// refs counts the callers who expect an answer. The actor does not retire while there
	// are any, because a stop overtakes its mailbox. Registry.mu guards refs.
	refs int
	// awake is the wake that serves, if one does.
	awake      atomic.Pointer[attempt]
	hibernated atomic.Bool
	terms      atomic.Pointer[terms]
	// cause is the summary of the request that began to wait first, while it waits.
	cause atomic.Pointer[string]
}

// NewRegistry returns a registry with no actors.
func NewRegistry(supervisor *supervise.Supervisor, cfg Config) *Registry {
	r := &Registry{cfg: cfg, supervisor: supervisor}
	r.metrics = newMetrics(r)
	r.exportTroubled()
	cfg.Launcher.Connect(wake.Services{
		Cluster: cfg.Cluster, Guard: cfg.Guard, StoreJobs: cfg.StoreJobs, Timelines: cfg.Timelines, Key: cfg.Key, Failures: r.metrics.failures,
	})
	return r
}

// start stays on the build that a host has while there is no leader, since a trial needs one.
func (r *Registry) start(s *state.State, c *claim.Claim) state.Start {
	return s.Start(c, r.cfg.Cluster.Leader() != "")
}

// Plan reads what s asks of the host that c describes.
func (r *Registry) Plan(s *state.State, c *claim.Claim) lifecycle.Plan {
	return r.planFor(s, c, r.start(s, c))
}

func (r *Registry) planFor(s *state.State, c *claim.Claim, start state.Start) lifecycle.Plan {
	lease := r.cfg.Guard.Current()
	plan := s.PlanFor(c, lease.Holder, start)
	plan.MaxBusy = r.cfg.MaxBusy
	switch {
	case lease.Ended():
		return lifecycle.Plan{Holder: plan.Holder, Build: plan.Build, Denial: lifecycle.Elsewhere}
	case r.closing.Load() && (plan.Denial == "" || plan.Denial.AppOnly() || plan.Denial == lifecycle.NoBuild):
		plan.Denial = lifecycle.ShuttingDown
	}
	return plan
}

func (r *Registry) find(incarnation string) (*entry, bool) {
	found, ok := r.entries.Load(incarnation)
	if !ok {
		return nil, false
	}
	return found.(*entry), true
}

// active returns the entries that have an actor now.
func (r *Registry) active() []*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	var entries []*entry
	for _, found := range r.entries.Range {
		entries = append(entries, found.(*entry))
	}
	return entries
}

// acquire returns a host's entry with its actor running, until release.
func (r *Registry) acquire(ref state.HostRef, app string) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, ok := r.find(ref.Incarnation)
	if !ok {
		e = &entry{ref: ref, app: app}
		e.queue = r.cfg.Limiter.NewQueue(func() { e.actor.Send(requestsWaiting{}) })
		e.actor = supervise.Spawn(r.supervisor, ref.Name, newActor(r, e))
		r.entries.Store(ref.Incarnation, e)
	}
	e.refs++
	return e
}

func (r *Registry) release(e *entry) {
	r.mu.Lock()
	e.refs--
	last := e.refs == 0
	r.mu.Unlock()
	if last {
		e.actor.Send(nudge{})
	}
}

// retire removes e unless it is acquired, in which case the last release makes the actor try again.
func (r *Registry) retire(e *entry) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return e.refs == 0 && r.entries.CompareAndDelete(e.ref.Incarnation, e)
}

// Notice tells the actors concerned that the replicated state has changed, and
// spawns those of always-on hosts.
func (r *Registry) Notice(changes cluster.Changes) {
	s := r.cfg.Cluster.State()
	if changes.All || changes.Nodes || len(changes.Apps) > 0 {
		for _, e := range r.active() {
			if changes.All || changes.Nodes || changes.Apps[e.app] {
				e.actor.Send(nudge{})
			}
		}
		for app := range s.Apps() {
			if changes.All || changes.Apps[app.Name] {
				for c := range s.AlwaysOnOf(app) {
					r.nudge(s, c)
				}
			}
		}
	}
	for name := range changes.Hosts {
		if c, ok := s.Claim(name); ok {
			r.nudge(s, c)
		}
	}
}

func (r *Registry) nudge(s *state.State, c *claim.Claim) {
	plan := r.Plan(s, c)
	r.mu.Lock()
	_, active := r.find(c.Incarnation)
	r.mu.Unlock()
	if active || plan.KeepsAwake() {
		// A release tells the actor only if it is the last, and waiting requests have acquired the entry too.
		acquired := r.acquire(state.RefOf(c), c.App)
		acquired.actor.Send(nudge{})
		r.release(acquired)
	}
}

// Close stops every host with evidence, and lets none wake again.
func (r *Registry) Close(ctx context.Context) error {
	r.closing.Store(true)
	entries := r.active()
	failures := make([]error, len(entries))
	var stopping sync.WaitGroup
	for i, e := range entries {
		stopping.Go(func() {
			_, failures[i] = r.askEntry(ctx, r.acquire(e.ref, e.app), goal(lifecycle.Sleep))
		})
	}
	stopping.Wait()
	return errors.Join(failures...)
}

// Addressed returns the claim that a message is about, if the message is meant for this enrollment.
func (r *Registry) Addressed(ref state.HostRef, to claim.Holder) (*claim.Claim, error) {
	if lease := r.cfg.Guard.Current(); lease.Holder != to || lease.Ended() {
		return nil, fault.New(fault.Stale, "the message is for enrollment %d of node %s, which is over or has not begun", to.Enrollment, to.Node)
	}
	return r.cfg.Cluster.State().Find(ref)
}

// Holder returns this node's present enrollment.
func (r *Registry) Holder() claim.Holder { return r.cfg.Guard.Current().Holder }

// Stalled reports whether this node has lost its lease, and cannot get it back yet.
func (r *Registry) Stalled() bool { return r.cfg.Guard.Stalled() != nil }
