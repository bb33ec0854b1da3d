package edge

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	logWindow         = time.Minute
	logLinesPerWindow = 20
	maxLoggedError    = 2048
)

// boundedLog keeps a stream of bad requests from filling the disk. The first
// line after a gap says how many were left out.
type boundedLog struct {
	log *slog.Logger

	mu         sync.Mutex
	windowEnds time.Time
	lines      int
	suppressed int
}

func (b *boundedLog) warn(message, host string, err error) {
	suppressed, ok := b.allow()
	if !ok {
		return
	}
	log := b.log
	if host != "" {
		log = log.With("host", host)
	}
	if suppressed > 0 {
		log = log.With("suppressed", suppressed)
	}
	text := err.Error()
	log.Warn(message, "error", text[:min(len(text), maxLoggedError)])
}

func (b *boundedLog) allow() (suppressed int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.After(b.windowEnds) {
		b.windowEnds, b.lines = now.Add(logWindow), 0
	}
	if b.lines >= logLinesPerWindow {
		b.suppressed++
		return 0, false
	}
	b.lines++
	suppressed, b.suppressed = b.suppressed, 0
	return suppressed, true
}

// Write takes the lines that net/http logs by itself.
func (b *boundedLog) Write(line []byte) (int, error) {
	b.warn("a client connection failed", "", errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}
