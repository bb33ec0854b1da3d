package edge

import (
	"errors"
	"log"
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

// ConnectionLog takes the lines that an http.Server logs by itself, and forwards
// a bounded number of them. It calls failed for each TLS handshake that fails.
func ConnectionLog(to *slog.Logger, failed func()) *log.Logger {
	return log.New(&connectionLog{handshakes: boundedLog{log: to}, others: boundedLog{log: to}, failed: failed}, "", 0)
}

// connectionLog has a separate bound for failed handshakes, since scanners cause enough to hide every other line.
type connectionLog struct {
	handshakes, others boundedLog
	failed             func()
}

func (c *connectionLog) Write(line []byte) (int, error) {
	text, handshake := strings.CutPrefix(strings.TrimSpace(string(line)), "http: TLS handshake error from ")
	switch {
	case !handshake:
		c.others.warn("a client connection failed", "", errors.New(text))
	case strings.HasSuffix(text, ": EOF"):
		// A load balancer's check connects and hangs up.
	default:
		c.failed()
		c.handshakes.warn("a TLS handshake failed", "", errors.New(text))
	}
	return len(line), nil
}
