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
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/system/custody"
	"torpor/internal/system/door"
	"torpor/internal/system/launch"
	"torpor/internal/system/room"
	"torpor/internal/system/seal"
	"torpor/internal/system/steward"
	"torpor/internal/system/tenure"
)

// Config is what a node's host actors work with.
type Config struct {
	Cluster  *cluster.Node
	Tenure   *tenure.Tenure
	Steward  *steward.Steward
	Key      seal.Key
	Launcher *launch.Launcher
	Keeper   *custody.Keeper
	Lobby    *door.Lobby
	Room     *room.Room
	MaxBusy  time.Duration
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Directory finds host actors, and spawns them on demand.
type Directory struct {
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
	door  *door.Door
	actor supervise.Ref[message]
	// holds counts callers who expect an answer. The actor does not retire under
	// them, because stopping overtakes its mailbox. Directory.mu guards it.
	holds int
	// baseline is guarded by the directory's baselines.
	baseline rollout.Tally
	// awake is the wake that serves, if one does.
	awake atomic.Pointer[wake]
	terms atomic.Pointer[terms]
}

// NewDirectory returns a directory with no actors.
func NewDirectory(supervisor *supervise.Supervisor, cfg Config) *Directory {
	d := &Directory{cfg: cfg, supervisor: supervisor}
	d.metrics = newMetrics(d)
	return d
}

// start stays on the build that a host has while there is no leader, since a trial needs one.
func (d *Directory) start(s *state.State, c *claim.Claim) state.Start {
	return s.Start(c, d.cfg.Cluster.Leader() != "")
}

// plan reads what s asks of the host that c describes.
func (d *Directory) plan(s *state.State, c *claim.Claim) lifecycle.Plan {
	return d.planFor(s, c, d.start(s, c))
}

func (d *Directory) planFor(s *state.State, c *claim.Claim, start state.Start) lifecycle.Plan {
	right := d.cfg.Tenure.Current()
	plan := s.PlanFor(c, right.Holder, start)
	plan.Overlap = plan.Overlap && d.cfg.Launcher.CanOverlap()
	switch plan.MaxBusy = d.cfg.MaxBusy; {
	case right.Ended():
		return lifecycle.Plan{Holder: plan.Holder, Build: plan.Build, Bar: lifecycle.Elsewhere}
	case d.closing.Load() && (plan.Bar == "" || plan.Bar.AppOnly() || plan.Bar == lifecycle.NoBuild):
		plan.Bar = lifecycle.ShuttingDown
	}
	return plan
}

func (d *Directory) find(incarnation string) (*cell, bool) {
	found, ok := d.cells.Load(incarnation)
	if !ok {
		return nil, false
	}
	return found.(*cell), true
}

// active returns the cells that have an actor now.
func (d *Directory) active() []*cell {
	d.mu.Lock()
	defer d.mu.Unlock()
	var cells []*cell
	for _, found := range d.cells.Range {
		cells = append(cells, found.(*cell))
	}
	return cells
}

// hold returns a host's cell with its actor running, until release.
func (d *Directory) hold(ref state.HostRef, app string) *cell {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, ok := d.find(ref.Incarnation)
	if !ok {
		c = &cell{ref: ref, app: app}
		c.door = d.cfg.Lobby.NewDoor(func() { c.actor.Send(knock{}) })
		c.actor = supervise.Spawn(d.supervisor, ref.Name, newActor(d, c))
		d.cells.Store(ref.Incarnation, c)
	}
	c.holds++
	return c
}

func (d *Directory) release(c *cell) {
	d.mu.Lock()
	c.holds--
	last := c.holds == 0
	d.mu.Unlock()
	if last {
		c.actor.Send(nudge{})
	}
}

// retire removes c unless someone holds it, in which case their release brings the actor back here.
func (d *Directory) retire(c *cell) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return c.holds == 0 && d.cells.CompareAndDelete(c.ref.Incarnation, c)
}

// Notice tells the actors concerned that the replicated state has changed, and
// spawns those of always-on hosts.
func (d *Directory) Notice(changes cluster.Changes) {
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

func (d *Directory) nudge(s *state.State, c *claim.Claim) {
	plan := d.plan(s, c)
	d.mu.Lock()
	_, active := d.find(c.Incarnation)
	d.mu.Unlock()
	if active || plan.Bar == "" && plan.Idle == 0 {
		// A release tells the actor only if it is the last, and waiting requests hold it too.
		held := d.hold(state.RefOf(c), c.App)
		held.actor.Send(nudge{})
		d.release(held)
	}
}

// Close stops every host with evidence, and lets none wake again.
func (d *Directory) Close(ctx context.Context) error {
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
