// Package recorder keeps the timelines of a node's hosts. An event goes to a file
// in the host's folder at once. In the background that file is merged with the
// store's copies, which is how a timeline follows its host to another node.
package recorder

import (
	"context"
	"hash/maphash"
	"log/slog"
	"maps"
	"sync"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/core/timeline"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/store"
)

// Config is what a Recorder works with.
type Config struct {
	State func() *state.State
	// Refresh brings State up to the leader's.
	Refresh func(context.Context)
	// ID, Name and Region are this node's.
	ID, Name, Region string
	// Hosts contains a folder for each incarnation.
	Hosts       string
	Store       store.Store
	RemoteStore func(region string) store.Store
	Key         crypt.Key
	// MayStore is false while a purge could leave a stored timeline behind. Merges wait for it.
	MayStore func() bool
	Log      *slog.Logger
}

// Recorder keeps the timelines of one node. It has nothing in memory for a host that sleeps soundly.
type Recorder struct {
	cfg Config
	// files has the locks of hosts' files, picked by a hash of the incarnation.
	files [64]sync.Mutex
	seed  maphash.Seed

	mu sync.Mutex
	// due has each host's next merge with the store, and merging those under way.
	due     map[state.HostRef]dueMerge
	merging map[state.HostRef]*mergeJob
	// failed has the recent failures of hosts, without their text.
	failed map[state.HostRef]timeline.Failures
}

// New returns a Recorder that has touched no file.
func New(cfg Config) *Recorder {
	return &Recorder{
		cfg: cfg, seed: maphash.MakeSeed(),
		due: map[state.HostRef]dueMerge{}, merging: map[state.HostRef]*mergeJob{}, failed: map[state.HostRef]timeline.Failures{},
	}
}

func (r *Recorder) dir(ref state.HostRef) hostdir.Dir {
	return hostdir.In(r.cfg.Hosts, ref.Incarnation)
}

func (r *Recorder) add(ref state.HostRef, events ...timeline.Event) error {
	lock := &r.files[maphash.String(r.seed, ref.Incarnation)%uint64(len(r.files))]
	lock.Lock()
	defer lock.Unlock()
	err := r.dir(ref).AddEvents(events...)
	if len(timeline.FailuresIn(events)) > 0 {
		r.rememberFailures(ref)
	}
	return err
}

func (r *Recorder) rememberFailures(ref state.HostRef) {
	failures := r.Failures(ref)
	for i := range failures {
		failures[i].Text = ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed[ref] = failures
}

// Failures returns a host's latest failures from the node's disk.
func (r *Recorder) Failures(ref state.HostRef) timeline.Failures { return r.dir(ref).Failures() }

// RecentFailures returns the hosts that this process has lately seen to fail. It reads no file.
func (r *Recorder) RecentFailures() map[state.HostRef]timeline.Failures {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.failed)
}

func (r *Recorder) dropOldFailures() {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.failed, func(_ state.HostRef, failures timeline.Failures) bool { return !failures.Recent(now) })
}
