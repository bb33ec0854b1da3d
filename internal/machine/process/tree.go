package process

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"torpor/internal/core/fault"
)

var (
	// ErrStopped refuses work on a tree whose Stop has begun.
	ErrStopped = errors.New("the process tree is stopping")
	// ErrFrozen refuses a Start until the tree is thawed.
	ErrFrozen = errors.New("the process tree is frozen")
)

// Spec describes one wake of one host.
type Spec struct {
	ID                string // unique per wake
	Serial            uint64 // unique per host and never reused; picks the uid
	DataDir, BuildDir string // real paths that exist
	HomeDir           string // made if it is missing
	ScratchDir        string // per host; contains TMPDIR, the socket and the busy file
	Memory            int64  // bytes; zero is no limit
}

// container tracks all of a tree's processes: with a cgroup, or by searching /proc.
type container interface {
	prepare(*syscall.SysProcAttr)
	adopt(pid int) error
	members() ([]proc, error)
	pids() ([]int, error)
	awaitEmpty(context.Context) error
	kill(context.Context) error // returns nil only once no process is left
	freeze() error
	awaitFrozen(context.Context) error
	thaw() error
	outOfMemory() bool
	release() error
	proof() Proof
}

// Tree is every process of one wake.
type Tree struct {
	rt        *Runtime
	spec      Spec
	uid, gid  int
	paths     Paths
	container container
	cgroupID  uint64
	busy      sync.Mutex
	namespace atomic.Pointer[preparedNamespace]

	// stopping is cancelled when Stop begins.
	stopping  context.Context
	beginStop context.CancelFunc
	terminate sync.Once

	// turn is locked through a start, a freeze and a thaw. It is a channel so
	// that Stop can give up on a start that hangs.
	turn    chan struct{}
	freezes int

	mu       sync.Mutex
	running  []*Process
	endpoint *Endpoint
	gone     bool
	oom      bool
}

// NewTree prepares the host's folders and starts nothing.
func (r *Runtime) NewTree(spec Spec) (*Tree, error) {
	if err := checkTreeID(spec.ID); err != nil {
		return nil, err
	}
	for _, dir := range []string{spec.DataDir, spec.BuildDir, spec.HomeDir, spec.ScratchDir} {
		if !filepath.IsAbs(dir) {
			return nil, fault.New(fault.Invalid, "the folder %q is not an absolute path", dir)
		}
	}
	if r.caps.Isolated && spec.Serial > uint64(maxUID-r.opts.UIDBase) {
		return nil, fault.New(fault.Invalid, "host number %d has no uid above the base %d; lower the base", spec.Serial, r.opts.UIDBase)
	}
	r.mu.Lock()
	_, taken := r.trees[spec.ID]
	r.mu.Unlock()
	if taken {
		return nil, fault.New(fault.Conflict, "the process tree %s already exists", spec.ID)
	}
	t := &Tree{rt: r, spec: spec, turn: make(chan struct{}, 1)}
	t.uid, t.gid = r.Owner(spec.Serial)
	if err := t.prepareFolders(); err != nil {
		return nil, fmt.Errorf("prepare the host's folders: %w", err)
	}
	t.prepareNamespace()
	if err := t.contain(); err != nil {
		_ = t.takeNamespace().Close()
		return nil, fmt.Errorf("make the host's cgroup: %w", err)
	}
	t.stopping, t.beginStop = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		_ = t.takeNamespace().Close()
		return nil, errors.Join(fault.New(fault.Unavailable, "the node is shutting down"), t.container.release())
	}
	r.trees[spec.ID] = t
	return t, nil
}

// PIDs returns the tree's processes.
func (t *Tree) PIDs() ([]int, error) { return t.container.pids() }

func (t *Tree) mark() string { return treeMark(t.rt.opts.NodeID, t.spec.ID) }

func (t *Tree) contain() error {
	r := t.rt
	if !r.caps.Cgroups {
		g := newGroup(t.mark())
		g.treeID, g.records = t.spec.ID, r.records
		if r.caps.Isolated {
			g.uid = t.uid
		}
		t.container = g
		return nil
	}
	var memory int64
	if r.caps.MemoryLimit {
		memory = t.spec.Memory
	}
	c, err := makeCgroup(filepath.Join(r.cgroups.path, t.spec.ID), memory)
	if err == nil {
		t.container, t.cgroupID = c, c.id
	}
	return err
}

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
