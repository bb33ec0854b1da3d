package replica

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// problem is why a path is not saved.
type problem struct {
	reason     string
	hasContent bool
}

// report sets or, given no reason, clears the problem of a path. It clears those of the paths below it that are gone.
func (r *Replica) report(name string, p problem) {
	r.mu.Lock()
	old := r.problems[name]
	delete(r.problems, name)
	if p.reason != "" {
		r.problems[name] = p
	}
	for other := range r.problems {
		if strings.HasPrefix(other, name+"/") {
			if _, err := r.lstat(other); vanished(err) {
				delete(r.problems, other)
			}
		}
	}
	r.mu.Unlock()
	if p.reason != "" && p != old {
		r.opts.Observer.Note(Shown(name) + " is not saved: " + p.reason)
	}
}

func (r *Replica) hasProblem(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.problems[name]
	return found
}

// unreadable returns, under mu, why answers cannot leave though rounds succeed, or nil.
func (r *Replica) unreadable() error {
	first := ""
	for name, p := range r.problems {
		if p.hasContent && !r.patterns.trails(name) && (first == "" || name < first) {
			first = name
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("%q is not saved, because %s; make it readable, remove it, or name it in [data] exclude", Shown(first), r.problems[first].reason)
}

const (
	// slowSize is the size from which reading a whole file takes about as long as a write to the store.
	slowSize = 16 << 20
	// maxSlow bounds the files that are named as slow.
	maxSlow = 10

	adviceTrailing = "name it in [data] trailing if answers need not wait for it"
	adviceWAL      = "checkpoint it less often, and not in TRUNCATE mode"
	adviceScan     = "the host has too many folders or changes to watch, so every answer waits for a look at all its files; " +
		"name caches in [data] exclude, or raise the sysctl fs.inotify.max_user_watches"
)

func adviceFor(isDatabase, grew bool) string {
	switch {
	case isDatabase:
		return "switch it to WAL mode with PRAGMA journal_mode=WAL"
	case grew:
		return "if it is a log, keep it open with O_APPEND or rotate it, or " + adviceTrailing
	}
	return "split it, or " + adviceTrailing
}

// account counts what a comparison has read. If it has read much for little, as it will again, that names the file as slow.
func (a *attempt) account(job *job, c *comparison, recurs bool, advice string) {
	r := a.r
	r.opts.Observer.Read(c.read)
	if r.app == nil || r.opts.Async || a.work.lost {
		return
	}
	wasteful := recurs && c.read >= slowSize && c.changed < c.read/8 && !r.patterns.trails(job.name)
	text := fmt.Sprintf("%q: each change makes answers wait while all %s of it are read; %s", Shown(job.name), humanize.IBytes(uint64(c.read)), advice)
	r.mu.Lock()
	_, named := r.slow[job.name]
	isNew := wasteful && !named && len(r.slow) < maxSlow
	switch {
	case isNew, wasteful && named:
		r.slow[job.name] = text
	case c.read < slowSize:
		delete(r.slow, job.name)
	}
	r.mu.Unlock()
	if isNew && !r.advised[job.name] {
		r.advised[job.name] = true
		r.opts.Observer.Note(text)
	}
}
