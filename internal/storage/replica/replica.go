// Package replica keeps the store up to date with one host's data folder for
// the length of one wake, and holds the app's answers back until it is.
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
	"torpor/internal/machine/inotify"
	"torpor/internal/storage/history"
)

// Replica is one attachment of a folder to an epoch.
type Replica struct {
	opts    Options
	root    *os.Root
	watcher *inotify.Folder
	// freezer is nil while no process can write to the folder.
	freezer Freezer

	// files is what the store has, by path.
	files    map[string]*file
	children family
	// stored counts the uses of each piece by files. It is made when first needed.
	stored map[history.Piece]int
	// pending is a round whose outcome is unknown. It is sent again unchanged,
	// because the first attempt may still land.
	pending *capture
	// parked keeps descriptors whose closing would drop a lock.
	parked   []*os.File
	detached bool
	// savedMeta is the meta of the last round.
	savedMeta history.Meta
	// spoiled is set once nothing more may be read from the folder.
	spoiled error

	// changes counts what an answer must wait for, and saved how much of it the store has.
	changes, saved atomic.Uint64
	failure        atomic.Pointer[error]
	build          atomic.Pointer[string]
	broken         chan struct{}
	kick, changed  chan struct{}
	traffic        traffic
	stopLoop       context.CancelFunc
	looping        sync.WaitGroup

	mu        sync.Mutex
	position  claim.Position
	meta      history.Meta
	metaDirty bool
	dirty     dirt
	databases map[string]*database
	classes   map[string]class
	uses      map[string]*use
	problems  map[string]problem
	// advanced is closed, and replaced, each time saved grows.
	advanced     chan struct{}
	unsavedSince time.Time
	lastError    error
}

func open(opts Options) (*Replica, error) {
	root, err := os.OpenRoot(opts.Data)
	if err != nil {
		return nil, err
	}
	opts.Exclude = belowOnly(opts.Exclude)
	r := &Replica{
		opts: opts, root: root, files: map[string]*file{}, children: family{}, stopLoop: func() {},
		broken: make(chan struct{}), kick: make(chan struct{}, 1), changed: make(chan struct{}, 1), advanced: make(chan struct{}),
		databases: map[string]*database{}, classes: map[string]class{}, uses: map[string]*use{}, problems: map[string]problem{},
	}
	r.SetBuild(opts.Build)
	r.traffic.stirred = make(chan struct{}, 1)
	r.watcher = opts.Hub.Folder(opts.Data, r.note)
	return r, nil
}

// Begin uploads all of a folder that nothing is writing to, as the first round
// of an epoch. The paths in databases are known to be SQLite files in use.
func Begin(ctx context.Context, opts Options, epoch uint64, meta history.Meta, databases []string) (*Replica, error) {
	if err := errors.Join(disk.RemoveAll(opts.Work), disk.MkdirAll(opts.Work, 0o700)); err != nil {
		return nil, err
	}
	r, err := open(opts)
	if err != nil {
		return nil, err
	}
	r.position, r.meta, r.metaDirty = claim.Position{Epoch: epoch}, meta, true
	err = r.walk(".", func(path string, _ os.FileInfo) {
		if base, suffix := splitSidecar(path); suffix == shmSuffix && r.exists(base+walSuffix) {
			databases = append(databases, base)
		}
	})
	if err == nil {
		for _, path := range databases {
			r.adopt(path)
		}
		err = r.saveAll(ctx)
	}
	if err != nil {
		r.Abandon()
		return nil, err
	}
	return r, nil
}

// Run starts to save changes as they come. Call it before any process may write.
func (r *Replica) Run(freezer Freezer) {
	ctx, stop := context.WithCancel(context.Background())
	r.freezer, r.stopLoop = freezer, stop
	r.looping.Go(func() { r.loop(ctx) })
}
