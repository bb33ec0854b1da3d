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
	"time"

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
	ScratchDir        string // per host; holds HOME, TMPDIR, the socket and the busy file
	Memory            int64  // bytes; zero is no limit
}

// container is a way to keep hold of all of a tree's processes.
type container interface {
	prepare(*syscall.SysProcAttr)
	adopt(pid int) error
	members() ([]proc, error)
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
	rt       *Runtime
	spec     Spec
	uid, gid int
	paths    Paths
	box      container
	cgroupID uint64
	busy     sync.Mutex
	ahead    atomic.Pointer[ahead]

	// stopping is cancelled when Stop begins.
	stopping  context.Context
	beginStop context.CancelFunc
	terminate sync.Once

	// turn is held through a start, a freeze and a thaw. It is a channel so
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
	for _, dir := range []string{spec.DataDir, spec.BuildDir, spec.ScratchDir} {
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
	t.makeAhead()
	if err := t.contain(); err != nil {
		_ = t.takeAhead().Close()
		return nil, fmt.Errorf("make the host's cgroup: %w", err)
	}
	t.stopping, t.beginStop = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		_ = t.takeAhead().Close()
		return nil, errors.Join(fault.New(fault.Unavailable, "the node is shutting down"), t.box.release())
	}
	r.trees[spec.ID] = t
	return t, nil
}

func (t *Tree) mark() string { return treeMark(t.rt.opts.NodeID, t.spec.ID) }

func (t *Tree) contain() error {
	r := t.rt
	if !r.caps.Cgroups {
		g := newGroup(t.mark())
		g.treeID, g.records = t.spec.ID, r.records
		if r.caps.Isolated {
			g.uid = t.uid
		}
		t.box = g
		return nil
	}
	var memory int64
	if r.caps.MemoryLimit {
		memory = t.spec.Memory
	}
	c, err := makeCgroup(filepath.Join(r.cgroups.path, t.spec.ID), memory)
	if err == nil {
		t.box, t.cgroupID = c, c.id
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

// Stop sends SIGTERM to every process, kills what is left after grace, and
// returns once the tree is empty and every Process is done. After an error,
// which has the code stop-unproven, it can be called again.
func (t *Tree) Stop(ctx context.Context, grace time.Duration) (Proof, error) {
	t.beginStop()
	t.mu.Lock()
	gone := t.gone
	t.mu.Unlock()
	if gone {
		return t.box.proof(), nil
	}
	if err := t.takeTurn(ctx); err != nil {
		return "", unproven(t.spec.ID, fmt.Errorf("a start is still in flight: %w", err))
	}
	// A failure to ask politely changes nothing: the kill follows.
	t.terminate.Do(func() {
		members, _ := t.box.members()
		if t.freezes > 0 {
			_ = t.box.thaw()
		}
		_ = signalAll(members, syscall.SIGTERM)
	})
	t.endTurn()

	polite, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if grace <= 0 || t.box.awaitEmpty(polite) != nil {
		if err := t.box.kill(ctx); err != nil {
			return "", unproven(t.spec.ID, err)
		}
	}
	for _, p := range t.started() {
		// It matters only for a process that moved itself out of the cgroup.
		_ = p.killWhileUnreaped()
		select {
		case <-p.done:
		case <-ctx.Done():
			return "", unproven(t.spec.ID, fmt.Errorf("pid %d has not exited: %w", p.pid, ctx.Err()))
		}
	}
	t.release()
	return t.box.proof(), nil
}

func (t *Tree) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone {
		return
	}
	t.oom = t.outOfMemory()
	t.gone = true
	_ = t.takeAhead().Close() // there is one only if nothing was started
	if err := errors.Join(t.endpoint.release(), t.box.release(), t.removeAlias()); err != nil {
		t.rt.opts.Log.Warn("clean-up after a stop failed", "tree", t.spec.ID, "error", err)
	}
	t.rt.mu.Lock()
	delete(t.rt.trees, t.spec.ID)
	t.rt.mu.Unlock()
}

// OutOfMemory reports whether the memory limit killed a process of the tree.
func (t *Tree) OutOfMemory() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outOfMemory()
}

func (t *Tree) outOfMemory() bool {
	if t.gone {
		return t.oom
	}
	return t.rt.caps.MemoryLimit && t.box.outOfMemory()
}
