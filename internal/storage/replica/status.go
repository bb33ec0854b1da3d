package replica

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/history"
)

// Meta returns what travels with the data.
func (r *Replica) Meta() history.Meta {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.meta
}

// ChangeMeta makes change part of the next round. It must not alter slices in place.
func (r *Replica) ChangeMeta(change func(*history.Meta)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.meta)
	r.metaDirty = true
	r.count(true)
}

// SetBuild changes the build that later rounds name. It causes no round of its own.
func (r *Replica) SetBuild(build string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.meta.Build = build
}

// Status is how a host's folders stand with the store.
type Status struct {
	Position claim.Position
	// Lag is the age of the oldest change that is not saved.
	Lag time.Duration
	// Err is why the last round failed.
	Err error
	// Problems names what is not saved, with the reason.
	Problems []string
	// Incomplete is true if a problem concerns content, not just a socket or a pipe.
	Incomplete bool
	// Slow names what makes answers slow, with what would help.
	Slow []string
}

// Status never waits for a round.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Position: r.position, Err: r.lastError}
	if !r.unsavedSince.IsZero() {
		status.Lag = time.Since(r.unsavedSince)
	}
	for _, name := range slices.Sorted(maps.Keys(r.problems)) {
		status.Problems = append(status.Problems, fmt.Sprintf("%q: %s", Shown(name), r.problems[name].reason))
		status.Incomplete = status.Incomplete || r.problems[name].hasContent
	}
	if r.scanning && !r.opts.Async {
		status.Slow = append(status.Slow, adviceScan)
	}
	for _, name := range slices.Sorted(maps.Keys(r.slow)) {
		status.Slow = append(status.Slow, r.slow[name])
	}
	return status
}

// Bytes returns the size of the files as they were last read.
func (r *Replica) Bytes() int64 { return r.bytes.Load() }

// Files returns how many files and folders are saved.
func (r *Replica) Files() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(len(r.files))
}

// Folded returns the databases whose WAL is folded in. Call it only while the replica does not run.
func (r *Replica) Folded() (names []string) {
	for name, f := range r.files {
		if f.folded() {
			names = append(names, name)
		}
	}
	return names
}
