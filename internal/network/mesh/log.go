package mesh

import (
	"log/slog"
	"sync"
	"time"
)

// throttledLog writes each kind of warning at most once a minute, because anyone
// who can reach the port can cause one.
type throttledLog struct {
	to    *slog.Logger
	mu    sync.Mutex
	kinds map[string]warnings
}

type warnings struct {
	last    time.Time
	skipped int
}

func (l *throttledLog) warn(message string, err error) {
	l.mu.Lock()
	w := l.kinds[message]
	if time.Since(w.last) < time.Minute {
		l.kinds[message] = warnings{w.last, w.skipped + 1}
		l.mu.Unlock()
		return
	}
	l.kinds[message] = warnings{last: time.Now()}
	l.mu.Unlock()
	l.to.Warn(message, "error", err, "unlogged", w.skipped)
}
