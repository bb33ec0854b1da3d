package replica

import (
	"fmt"
	"strings"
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

// SetBuild changes the build that is noted in each round.
func (r *Replica) SetBuild(build string) { r.build.Store(&build) }

// Status is how a folder stands with the store.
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
}

// Status never waits for a round.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Position: r.position, Err: r.lastError}
	if !r.unsavedSince.IsZero() {
		status.Lag = time.Since(r.unsavedSince)
	}
	for _, path := range sortedKeys(r.problems) {
		status.Problems = append(status.Problems, fmt.Sprintf("%q: %s", path, r.problems[path].reason))
		status.Incomplete = status.Incomplete || r.problems[path].hasContent
	}
	return status
}

// Bytes returns the size of what is saved. Call it only after Close.
func (r *Replica) Bytes() (total int64) {
	for _, f := range r.files {
		total += f.Stamp.Size + f.WAL.Size
	}
	return total
}

// Databases returns the paths that Litestream has, or had when the folder was last closed.
func (r *Replica) Databases() []string {
	var paths []string
	for path, f := range r.files {
		if f.Kind == history.Database {
			paths = append(paths, path)
		}
	}
	return paths
}

// problem is why a path is not saved.
type problem struct {
	reason     string
	hasContent bool
}

// report sets or, given no reason, clears the problem of a path and of all below it.
func (r *Replica) report(name string, p problem) {
	r.mu.Lock()
	old := r.problems[name]
	delete(r.problems, name)
	if p.reason != "" {
		r.problems[name] = p
	}
	for other := range r.problems {
		if strings.HasPrefix(other, name+"/") && !r.exists(other) {
			delete(r.problems, other)
		}
	}
	r.mu.Unlock()
	if p.reason != "" && p != old {
		r.opts.Observer.Note(name + " is not saved: " + p.reason)
	}
}
