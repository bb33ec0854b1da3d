package process

import (
	"slices"
	"sync"
	"time"
)

// wrapperGrace is how long a wrapper, such as a shell, gets to exit after its child.
const wrapperGrace = 250 * time.Millisecond

// CrashWatch tells whether a server closed a connection by dying. The kernel closes a process's sockets before
// it reports the exit, so Done alone comes too late. It has marked the process as exiting by then.
type CrashWatch struct {
	main  *Process
	grace time.Duration

	mu sync.Mutex
	// watched has the processes of main's session from when the watch began, less those that have ended.
	// Later ones are left out, since many servers start one for each request.
	watched []proc
	// crashed is when a crash was last found.
	crashed time.Time
}

// WatchCrashes begins to watch a server that has finished starting. It does not block.
func (p *Process) WatchCrashes() *CrashWatch {
	w := &CrashWatch{main: p, grace: wrapperGrace}
	w.mu.Lock()
	go func() {
		defer w.mu.Unlock()
		members, _ := p.tree.container.members() // without them, Done is still watched
		w.watched = slices.DeleteFunc(members, func(m proc) bool { return m.session != p.pid })
	}()
	return w
}

// CrashedSince reports whether the main process has ended, or another was found killed by a signal after since.
func (w *CrashWatch) CrashedSince(since time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dropEnded() && !w.crashed.After(since) {
		// A worker may retire, so an end counts only if the main process follows.
		select {
		case <-w.main.Done():
		case <-time.After(w.grace):
		}
	}
	select {
	case <-w.main.Done():
		return true
	default:
		return w.crashed.After(since)
	}
}

// dropEnded reports whether any watched process has begun to exit, and notes a crash among them.
func (w *CrashWatch) dropEnded() bool {
	before := len(w.watched)
	w.watched = slices.DeleteFunc(w.watched, func(old proc) bool {
		now, err := readProc(old.pid)
		if err != nil {
			return vanished(err)
		}
		if now.identity != old.identity {
			return true
		}
		failed := now.status.Signaled() || now.pid == w.main.pid && now.status != 0
		if now.exiting && failed {
			w.crashed = time.Now()
		}
		return now.exiting
	})
	return len(w.watched) < before
}
