// Package replica keeps the store up to date with one host's saved folders for
// the length of one wake, and holds the app's answers back until it is.
//
// It only observes: it writes to no file of the app's, and takes no lock on one.
// A changed file is compared with its saved state block by block. Two shortcuts,
// in follower.go and appended.go, narrow that comparison where they can prove it safe.
//
// One goroutine at a time works on a Replica: its opener, then its loop, then
// its closer. The watcher and the gate meet it only through the fields under mu.
package replica

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/inotify"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// Replica is one attachment of a host's folders to an epoch.
type Replica struct {
	opts     Options
	patterns patterns
	hasher   blocks.Hasher
	root     *os.Root
	watcher  *inotify.Tree
	// app is nil while no process can write to the folders.
	app App
	// start is set while the first round of an epoch is read.
	start *Start

	// keptOwners is what is saved as the owners if the disk does not have them.
	keptOwners hostdir.Owners

	children family
	// names has the paths of each regular file, and symlinks those of each symlink.
	names, symlinks inodeNames
	// xattrBytes is the size of all extended attributes in files.
	xattrBytes int
	// followed has the files whose WAL is followed, by path.
	followed map[string]*file
	// draft is how files differs from the last round.
	draft *draft
	// pending is a round whose outcome is unknown. It is sent again unchanged,
	// because the first attempt may still land.
	pending *sealed
	// unflushed has the paths that changed during this wake, and stateStale is set if the state on disk is out of date.
	unflushed  map[string]bool
	stateStale bool
	// advised has the slow files that the log has named.
	advised map[string]bool
	// firstFormat is set if the state on disk is that of format 1, whose epochs take no more rounds.
	firstFormat bool
	// uploaded is set once this attachment has stored a round.
	uploaded, detached bool
	// crashed is set once nothing in memory can be trusted.
	crashed error

	// changes counts what an answer must wait for, and saved how much of it the store has.
	changes, saved atomic.Uint64
	failure        atomic.Pointer[error]
	// bytes is the size of all files, with their WALs.
	bytes  atomic.Int64
	broken chan struct{}
	// kick asks the loop for a round now, changed for one soon, and crowded for a look at the open files.
	kick, changed, crowded chan struct{}
	stopLoop               context.CancelFunc
	looping                sync.WaitGroup

	mu sync.Mutex
	// files is each path as it was last read. Only the working goroutine changes it.
	files     map[string]*file
	position  claim.Position
	meta      history.Meta
	metaDirty bool
	// dirty is what answers wait for, and trailing what they do not.
	dirty, trailing dirt
	// capturing is set from when a round takes dirt until the store has it.
	capturing bool
	// asked is set if an answer has come to the gate since dirt was last taken.
	asked   bool
	running bool
	// scanning is set once the host has lost its watches.
	scanning bool
	opened   map[string]*opening
	traces   map[string]*trace
	problems map[string]problem
	slow     map[string]string
	// advanced is closed, and replaced, each time saved grows.
	advanced     chan struct{}
	unsavedSince time.Time
	lastError    error
}

func open(opts Options) (*Replica, error) {
	root, err := os.OpenRoot(opts.Root)
	if err != nil {
		return nil, err
	}
	r := &Replica{
		opts: opts, patterns: patternsOf(opts), hasher: opts.History.Hasher(), root: root, stopLoop: func() {},
		children: family{}, names: inodeNames{}, symlinks: inodeNames{}, followed: map[string]*file{}, draft: newDraft(opts), unflushed: map[string]bool{}, advised: map[string]bool{},
		broken: make(chan struct{}), kick: make(chan struct{}, 1), changed: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
		files: map[string]*file{}, opened: map[string]*opening{}, traces: map[string]*trace{},
		problems: map[string]problem{}, slow: map[string]string{}, advanced: make(chan struct{}),
	}
	r.watcher = opts.Hub.Tree(r.note)
	return r, nil
}

// Start is what an epoch begins with, besides the folders' content.
type Start struct {
	Epoch uint64
	Meta  history.Meta
	// Parent, if set, is the point whose pieces the epoch shares. Only what differs from it is uploaded.
	Parent *history.Point
	// Known, if set, has the files that were brought to Parent, by path. They are not read again.
	Known map[string]*history.Known
	// Folded lists the databases whose WAL is known to be SQLite's own, though no process has it open now.
	Folded []string
}

// Begin saves folders that nothing is writing to as the first round of an epoch.
func Begin(ctx context.Context, opts Options, start Start) (*Replica, error) {
	if err := errors.Join(disk.RemoveAll(opts.Work), disk.MkdirAll(opts.Work, 0o700)); err != nil {
		return nil, err
	}
	r, err := open(opts)
	if err != nil {
		return nil, err
	}
	r.position, r.meta, r.metaDirty = claim.Position{Epoch: start.Epoch}, start.Meta, true
	r.start, r.stateStale = &start, true
	r.keptOwners = opts.Owners
	if opts.Owner == nil && opts.Owners == nil && start.Parent != nil {
		r.keptOwners = start.Parent.Owners()
	}
	r.takeKnown(start)
	err = r.saveAll(ctx)
	r.start = nil
	if err != nil {
		r.Abandon()
		return nil, err
	}
	return r, nil
}

// Run starts to save changes as they come. Call it before any process may write.
func (r *Replica) Run(app App) {
	r.attach(app)
	ctx, stop := context.WithCancel(context.Background())
	r.stopLoop = stop
	r.looping.Go(func() { r.loop(ctx) })
}

// attach says which processes can write from now on, or with nil that none can.
func (r *Replica) attach(app App) {
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.app, r.running = app, app != nil
}
