// Package process runs each host's programs as one tree that can be frozen,
// stopped and proven gone, and connects to the tree's listener. It needs Linux.
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/machine/egress"
	"torpor/internal/machine/places"
	"torpor/internal/machine/sandbox"
)

// DefaultUIDBase is far above the ids that distributions and container tools hand out.
const DefaultUIDBase = 0x70000000

// killTimeout bounds the wait for killed processes where no caller sets one.
const killTimeout = 5 * time.Second

var validID = regexp.MustCompile(`^[a-z0-9-]{1,200}$`)

// Options describe the node that a Runtime serves.
type Options struct {
	Dir       string // the node's data folder: absolute, mode 0700, locked by the caller
	NodeID    string // unique and stable
	UIDBase   int    // zero means DefaultUIDBase
	NoCgroups bool   // forces the process-group fallback
	// LocalPorts are open to every host, as if each had them in [network] local_ports.
	LocalPorts []int
	// NoNamespaces forces the fallback to Landlock, and NoLandlock takes that away too.
	NoNamespaces, NoLandlock bool
	// Secrets returns the files and folders outside Dir that no host may read, and Ports those that the node listens on. Either may be nil.
	Secrets func() []string
	Ports   func() []int
	// PrivateFolders and PrivateLog are hidden from hosts that have the daemon's user, but for the programs on its PATH.
	PrivateFolders []string
	PrivateLog     string
	// Outbound bounds the hosts' outbound connections. Nil allows egress.DefaultPerHost in all.
	Outbound *egress.Budget
	Log      *slog.Logger
}

// Capabilities say what the kernel allows this daemon.
type Capabilities struct {
	Cgroups, MemoryLimit bool
	// Sandboxed hosts have namespaces of their own, and Isolated ones a user too. Landlock stands in for namespaces.
	Sandboxed, PrivateNetwork, Isolated, Landlock bool
	// NoImages says why the node cannot run images, and is empty if it can.
	NoImages string
	Notes    []string // what is missing, and what that costs
}

// Proof says how a tree is known to be gone.
type Proof string

// The kernel vouches for CgroupEmpty. GroupEmpty rests on a search of /proc.
const (
	CgroupEmpty Proof = "cgroup-empty"
	GroupEmpty  Proof = "group-empty"
)

// Runtime makes the trees of one node.
type Runtime struct {
	opts   Options
	caps   Capabilities
	boot   string
	memory int64 // the machine's
	// byUser is set if RLIMIT_NPROC counts one host's processes.
	byUser    bool
	cgroups   subtree
	records   records
	earlier   leftovers
	links     string // the folder for short aliases of socket folders with long paths
	listeners listenerLookup
	sandboxes *sandbox.Factory // nil without namespaces
	programs  places.ProgramFinder
	// hostPorts has the endpoints in the machine's network, by port.
	hostPorts sync.Map
	// cleaning counts the work that outlasts a tree's stop. closing cuts it short.
	cleaning     sync.WaitGroup
	closing      context.Context
	beginClosing context.CancelFunc
	guardian     stopper
	reaper       stopper
	close        func() error

	mu     sync.Mutex
	trees  map[string]*Tree
	closed bool
	// preparing counts the calls of NewTree that are under way.
	preparing sync.WaitGroup
}

// Main must be called first in main and TestMain. In one of this package's
// re-executed helpers it does the helper's job and exits.
func Main() {
	switch os.Args[0] {
	case guardianName:
		os.Exit(guardianMain())
	case activatorName:
		os.Exit(activate())
	}
}

// BootID returns a value that changes whenever the machine boots.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("read the boot id (is /proc mounted?): %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Open finds out what the kernel allows, kills what an earlier daemon of this
// node left, and starts the guardian.
func Open(opts Options) (*Runtime, error) {
	if opts.Outbound == nil {
		opts.Outbound = egress.NewBudget(egress.DefaultPerHost, egress.DefaultPerHost)
	}
	if opts.UIDBase == 0 {
		opts.UIDBase = DefaultUIDBase
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	switch {
	case !filepath.IsAbs(opts.Dir):
		return nil, fault.New(fault.Invalid, "the data folder %q is not an absolute path", opts.Dir)
	case !validID.MatchString(opts.NodeID):
		return nil, fault.New(fault.Invalid, "the node id %q must be lower-case letters and digits", opts.NodeID)
	case opts.UIDBase < 0 || opts.UIDBase >= maxUID:
		return nil, fault.New(fault.Invalid, "the uid base %d must be between 1 and %d", opts.UIDBase, maxUID-1)
	}
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return nil, fmt.Errorf("pidfd_open is refused; Torpor needs Linux 5.4 or later: %w", err)
	}
	_ = unix.Close(self)
	boot, err := BootID()
	if err != nil {
		return nil, err
	}
	r := &Runtime{
		opts:      opts,
		boot:      boot,
		records:   recordsIn(opts.Dir, boot),
		links:     "/tmp/torpor-" + rand.Text()[:12],
		listeners: chooseListenerLookup(),
		trees:     map[string]*Tree{},
	}
	r.closing, r.beginClosing = context.WithCancel(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Runtime) start() (err error) {
	r.memory, err = MachineMemory()
	if err != nil {
		return err
	}
	if err := r.clearLeftovers(); err != nil {
		return err
	}
	if err := r.detectCgroups(); err != nil {
		return err
	}
	if !r.caps.Cgroups {
		if err := os.MkdirAll(r.records.dir, 0o700); err != nil {
			return err
		}
	}
	if !r.caps.Cgroups || os.Getpid() == 1 {
		r.reaper, err = startReaper()
		if err != nil {
			return err
		}
	}
	r.detectIsolation()
	r.byUser = r.countsProcessesApart()
	r.guardian, err = startGuardian(r)
	return err
}

// Close kills any tree that still runs, stops the guardian and removes the cgroups.
func (r *Runtime) Close() error { return r.close() }

func (r *Runtime) shutDown() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.preparing.Wait()
	r.mu.Lock()
	var trees []*Tree
	for _, t := range r.trees {
		trees = append(trees, t)
	}
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	var errs []error
	for _, t := range trees {
		_, err := t.Stop(ctx, 0)
		errs = append(errs, err)
	}
	r.beginClosing()
	r.cleaning.Wait()
	if r.sandboxes != nil {
		r.sandboxes.Close()
	}
	r.guardian.stop()
	r.reaper.stop()
	return errors.Join(append(errs, r.cgroups.remove(), os.RemoveAll(r.links))...)
}

// Capabilities returns what Open found.
func (r *Runtime) Capabilities() Capabilities {
	caps := r.caps
	caps.Notes = slices.Clone(caps.Notes)
	return caps
}

func (r *Runtime) note(format string, args ...any) {
	r.caps.Notes = append(r.caps.Notes, fmt.Sprintf(format, args...))
}

// Owner returns who must own the files of the host with this serial.
func (r *Runtime) Owner(serial uint64) (uid, gid int) {
	if !r.caps.Isolated {
		return os.Geteuid(), os.Getegid()
	}
	id := r.opts.UIDBase + int(serial)
	return id, id
}

func checkTreeID(id string) error {
	if !validID.MatchString(id) {
		return fault.New(fault.Invalid, "the tree id %q must be lower-case letters, digits and hyphens", id)
	}
	return nil
}
