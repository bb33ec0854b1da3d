package process

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/egress"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/places"
	"torpor/internal/machine/sandbox"
)

var (
	// ErrStopped refuses work on a tree whose Stop has begun.
	ErrStopped = errors.New("the process tree is stopping")
	// ErrFrozen refuses a Start until the tree is thawed.
	ErrFrozen = errors.New("the process tree is frozen")
)

// Spec describes one wake of one host. NewTree fills in its Own.
type Spec struct {
	ID     string // unique per wake
	Serial uint64 // unique per host and never reused; picks the uid
	places.Host
	// Refused hears of each outbound connection that the node refuses. It must not block.
	Refused func(to netip.AddrPort, why string)
	// RefusedWrite, if set, hears of each write that the read-only files refuse. It slows the app.
	RefusedWrite func(sandbox.RefusedWrite)
	// Ended, if set, is called once the processes are gone and Usage is final. It may call only Usage.
	Ended func()
}

// container tracks all of a tree's processes: with a cgroup, or by searching /proc.
type container interface {
	descriptor() int // of the cgroup to start processes in, or zero
	adopt(pid int) error
	members() ([]proc, error)
	pids() ([]int, error)
	awaitEmpty(context.Context) error
	kill(context.Context) error // returns nil only once no process is left
	freeze() error
	awaitFrozen(context.Context) error
	thaw() error
	// thawExcept leaves some processes stopped, until they get SIGCONT.
	thawExcept([]proc) error
	outOfMemory() bool
	release() error
	proof() Proof
}

// Tree is every process of one wake.
type Tree struct {
	rt        *Runtime
	spec      Spec
	paths     places.Paths
	container container
	cgroupID  uint64
	busy      sync.Mutex
	used      used

	// Each of these is nil unless the tree has it.
	box      *sandbox.Sandbox
	relay    *egress.Relay
	landlock *sandbox.Landlock
	// forwarded lists the daemon's own sockets in the private network.
	forwarded []sandbox.Binding
	// released ends once the processes are gone.
	released     context.Context
	markReleased context.CancelFunc

	// stopping is cancelled when Stop begins.
	stopping   context.Context
	beginStop  context.CancelFunc
	terminated atomic.Bool

	// turn is locked through a start, a freeze and a thaw. It is a channel so
	// that Stop can give up on a start that hangs.
	turn     chan struct{}
	freezes  int
	frozenAt time.Time
	// stoppedMasters are those that a thaw has left stopped, for at most maxHeadStart.
	stoppedMasters []proc
	maxHeadStart   time.Duration

	mu       sync.Mutex
	running  []*Process
	endpoint *Endpoint
	gone     bool
	oom      bool
}

// NewTree prepares the host's folders and its sandbox, and starts nothing.
func (r *Runtime) NewTree(spec Spec) (*Tree, error) {
	if err := r.admit(spec); err != nil {
		return nil, err
	}
	defer r.preparing.Done()
	if r.caps.Isolated {
		uid, gid := r.Owner(spec.Serial)
		spec.Own = &hostdir.Owner{UID: uid, GID: gid}
	}
	t := &Tree{maxHeadStart: maxHeadStart, rt: r, spec: spec, turn: make(chan struct{}, 1)}
	t.stopping, t.beginStop = context.WithCancel(context.Background())
	t.released, t.markReleased = context.WithCancel(context.Background())
	if err := t.prepare(); err != nil {
		t.dismantle()
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trees[spec.ID] = t
	return t, nil
}

// admit checks a spec, and counts it among those that are being prepared.
func (r *Runtime) admit(spec Spec) error {
	if err := checkTreeID(spec.ID); err != nil {
		return err
	}
	for _, dir := range []string{string(spec.Dir), spec.Build, spec.Scratch} {
		if !filepath.IsAbs(dir) {
			return fault.New(fault.Invalid, "the folder %q is not an absolute path", dir)
		}
	}
	if r.caps.Isolated && spec.Serial > uint64(maxUID-r.opts.UIDBase) {
		return fault.New(fault.Invalid, "host number %d has no uid above the base %d; lower the base", spec.Serial, r.opts.UIDBase)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, taken := r.trees[spec.ID]; taken {
		return fault.New(fault.Conflict, "the process tree %s already exists", spec.ID)
	}
	if r.closed {
		return fault.New(fault.Unavailable, "the node is shutting down")
	}
	r.preparing.Add(1)
	return nil
}

func (t *Tree) prepare() error {
	if err := t.isolate(); err != nil {
		return err
	}
	if err := t.connect(); err != nil {
		return fmt.Errorf("connect the host's network: %w", err)
	}
	if err := t.contain(); err != nil {
		return fmt.Errorf("make the host's cgroup: %w", err)
	}
	return nil
}

func (t *Tree) contain() error {
	r := t.rt
	if !r.caps.Cgroups {
		g := newGroup(t.mark())
		g.treeID, g.records = t.spec.ID, r.records
		if t.box != nil {
			g.first = t.box.FirstPID()
		}
		t.container = g
		return nil
	}
	c, err := makeCgroup(filepath.Join(r.cgroups.path, t.spec.ID))
	if err != nil {
		return err
	}
	if err := r.cgroups.limit(c.path, t.spec.Config.Limits); err != nil {
		return errors.Join(err, c.release())
	}
	t.container, t.cgroupID = c, c.id
	return nil
}

// Paths returns the values for the app's environment.
func (t *Tree) Paths() places.Paths { return t.paths }

// PIDs returns the tree's processes.
func (t *Tree) PIDs() ([]int, error) { return t.container.pids() }

// CPU returns the time that the tree's present processes have used, and whether one is waiting for a core or a disk now.
func (t *Tree) CPU() (used time.Duration, running bool) {
	members, _ := t.container.members() // a tree that has stopped has none
	for _, p := range members {
		used += time.Duration(p.ticks) * 10 * time.Millisecond
		running = running || p.state == 'R' || p.state == 'D'
	}
	return used, running
}

func (t *Tree) mark() string { return treeMark(t.rt.opts.NodeID, t.spec.ID) }

func (t *Tree) takeTurn(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Tree) endTurn() { <-t.turn }

func (t *Tree) started() []*Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.running)
}
