package replica

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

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
