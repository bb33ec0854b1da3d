package process

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// wrapperGrace is how long a wrapper, such as a shell, gets to exit after its child.
	wrapperGrace = 250 * time.Millisecond
	// checkEvery bounds how often requests that begin read the watched processes.
	checkEvery = 250 * time.Millisecond
)

// CrashWatch tells whether a server closed a connection by dying. The kernel closes a process's sockets before
// it reports the exit, so Done alone comes too late. It has marked the process as exiting by then.
type CrashWatch struct {
	main  *Process
	grace time.Duration
	// checked is when the watched processes were last read.
	checked atomic.Pointer[time.Time]

	mu sync.Mutex
	// watched has the processes of main's session from when the watch began, less those that have ended.
	// Later ones are left out, since many servers start one for each request.
	watched []proc
	// ended is when the end of a process was last found, and crashed when such an end was a crash.
	ended, crashed time.Time
}

// WatchCrashes begins to watch a server that has finished starting. It does not block.
func (p *Process) WatchCrashes() *CrashWatch {
	w := &CrashWatch{main: p, grace: wrapperGrace}
	w.checked.Store(new(time.Now()))
	w.mu.Lock()
	go func() {
		defer w.mu.Unlock()
		members, _ := p.tree.container.members() // without them, Done is still watched
		w.watched = slices.DeleteFunc(members, func(m proc) bool { return m.session != p.pid })
	}()
	return w
}

// Begin returns the time that a request gives to CrashedSince. The kernel does not say when a process
// ended, so Begin first finds the earlier ends, which would otherwise cut or delay this request's answer.
func (w *CrashWatch) Begin() time.Time {
	if w.checkIsDue() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.checkIsDue() {
			w.dropEnded()
		}
	}
	return time.Now()
}

func (w *CrashWatch) checkIsDue() bool { return time.Since(*w.checked.Load()) >= checkEvery }

// CrashedSince reports whether the main process has ended, or another was found killed by a signal after since.
func (w *CrashWatch) CrashedSince(since time.Time) bool {
	w.mu.Lock()
	w.dropEnded()
	ended, crashed := w.ended, w.crashed
	w.mu.Unlock()
	if crashed.After(since) {
		return true
	}
	if ended.After(since) {
		// A worker may retire, so an end counts only if the main process follows.
		select {
		case <-w.main.Done():
		case <-time.After(time.Until(ended.Add(w.grace))):
		}
	}
	select {
	case <-w.main.Done():
		return true
	default:
		return false
	}
}

// dropEnded drops the watched processes that have begun to exit, and notes a crash among them.
func (w *CrashWatch) dropEnded() {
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
	now := time.Now()
	if len(w.watched) < before {
		w.ended = now
	}
	w.checked.Store(&now)
}
