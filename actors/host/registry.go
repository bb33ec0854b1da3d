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
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/admission"
	"torpor/internal/node/capacity"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/leaseguard"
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
	baselines  baselines
	memo       memo
	// unsure holds the ids of trials whose undoing was proposed, with no word of the outcome.
	unsure sync.Map

	// cells maps an incarnation to its *cell. Warm requests read it without mu.
	cells sync.Map
	mu    sync.Mutex
}

// cell is what others share with a host's actor.
type cell struct {
	ref   state.HostRef
	app   string
	door  *admission.Queue
	actor supervise.Ref[message]
	// holds counts callers who expect an answer. The actor does not retire under
	// them, because stopping overtakes its mailbox. Directory.mu guards it.
	holds int
	// baseline is guarded by the directory's baselines.
	baseline rollout.Tally
	// awake is the wake that serves, if one does.
	awake atomic.Pointer[attempt]
	terms atomic.Pointer[terms]
}

// NewRegistry returns a directory with no actors.
func NewRegistry(supervisor *supervise.Supervisor, cfg Config) *Registry {
	d := &Registry{cfg: cfg, supervisor: supervisor}
	d.metrics = newMetrics(d)
	return d
}

// start stays on the build that a host has while there is no leader, since a trial needs one.
func (d *Registry) start(s *state.State, c *claim.Claim) state.Start {
	return s.Start(c, d.cfg.Cluster.Leader() != "")
}

// Plan reads what s asks of the host that c describes.
func (d *Registry) Plan(s *state.State, c *claim.Claim) lifecycle.Plan {
	return d.planFor(s, c, d.start(s, c))
}

func (d *Registry) planFor(s *state.State, c *claim.Claim, start state.Start) lifecycle.Plan {
	right := d.cfg.Guard.Current()
	plan := s.PlanFor(c, right.Holder, start)
	plan.Overlap = plan.Overlap && d.cfg.Launcher.CanOverlap()
	switch plan.MaxBusy = d.cfg.MaxBusy; {
	case right.Ended():
		return lifecycle.Plan{Holder: plan.Holder, Build: plan.Build, Denial: lifecycle.Elsewhere}
	case d.closing.Load() && (plan.Denial == "" || plan.Denial.AppOnly() || plan.Denial == lifecycle.NoBuild):
		plan.Denial = lifecycle.ShuttingDown
	}
	return plan
}

func (d *Registry) find(incarnation string) (*cell, bool) {
	found, ok := d.cells.Load(incarnation)
	if !ok {
		return nil, false
	}
	return found.(*cell), true
}

// active returns the cells that have an actor now.
func (d *Registry) active() []*cell {
	d.mu.Lock()
	defer d.mu.Unlock()
	var cells []*cell
	for _, found := range d.cells.Range {
		cells = append(cells, found.(*cell))
	}
	return cells
}

// hold returns a host's cell with its actor running, until release.
func (d *Registry) hold(ref state.HostRef, app string) *cell {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, ok := d.find(ref.Incarnation)
	if !ok {
		c = &cell{ref: ref, app: app}
		c.door = d.cfg.Limiter.NewQueue(func() { c.actor.Send(knock{}) })
		c.actor = supervise.Spawn(d.supervisor, ref.Name, newActor(d, c))
		d.cells.Store(ref.Incarnation, c)
	}
	c.holds++
	return c
}

func (d *Registry) release(c *cell) {
	d.mu.Lock()
	c.holds--
	last := c.holds == 0
	d.mu.Unlock()
	if last {
		c.actor.Send(nudge{})
	}
}

// retire removes c unless someone holds it, in which case their release brings the actor back here.
func (d *Registry) retire(c *cell) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return c.holds == 0 && d.cells.CompareAndDelete(c.ref.Incarnation, c)
}

// Notice tells the actors concerned that the replicated state has changed, and
// spawns those of always-on hosts.
func (d *Registry) Notice(changes cluster.Changes) {
	s := d.cfg.Cluster.State()
	if changes.All || changes.Nodes || len(changes.Apps) > 0 {
		for _, c := range d.active() {
			if changes.All || changes.Nodes || changes.Apps[c.app] {
				c.actor.Send(nudge{})
			}
		}
		for app := range s.Apps() {
			if build, ok := s.Build(app.Build); ok && build.Config.AlwaysOn() && (changes.All || changes.Apps[app.Name]) {
				for c := range s.ClaimsOf(app.Name, "") {
					d.nudge(s, c)
				}
			}
		}
	}
	for name := range changes.Hosts {
		if c, ok := s.Claim(name); ok {
			d.nudge(s, c)
		}
	}
}

func (d *Registry) nudge(s *state.State, c *claim.Claim) {
	plan := d.Plan(s, c)
	d.mu.Lock()
	_, active := d.find(c.Incarnation)
	d.mu.Unlock()
	if active || plan.Denial == "" && plan.Idle == 0 {
		// A release tells the actor only if it is the last, and waiting requests hold it too.
		held := d.hold(state.RefOf(c), c.App)
		held.actor.Send(nudge{})
		d.release(held)
	}
}

// Close stops every host with evidence, and lets none wake again.
func (d *Registry) Close(ctx context.Context) error {
	d.closing.Store(true)
	cells := d.active()
	failures := make([]error, len(cells))
	var stopping sync.WaitGroup
	for i, c := range cells {
		stopping.Go(func() {
			_, failures[i] = d.askCell(ctx, d.hold(c.ref, c.app), goal(lifecycle.Sleep))
		})
	}
	stopping.Wait()
	return errors.Join(failures...)
}

// Addressed returns the claim that a message is about, if the message is meant for this enrollment.
func (d *Registry) Addressed(ref state.HostRef, to claim.Holder) (*claim.Claim, error) {
	if right := d.cfg.Guard.Current(); right.Holder != to || right.Ended() {
		return nil, fault.New(fault.Stale, "the message is for enrollment %d of node %s, which is over or has not begun", to.Enrollment, to.Node)
	}
	return d.cfg.Cluster.State().Find(ref)
}

// Holder returns this node's present enrollment.
func (d *Registry) Holder() claim.Holder { return d.cfg.Guard.Current().Holder }

// Stalled reports whether this node has lost its right to run hosts, and cannot get it back yet.
func (d *Registry) Stalled() bool { return d.cfg.Guard.Stalled() != nil }
