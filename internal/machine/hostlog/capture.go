package hostlog

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	lastLines     = 20
	lastLineBytes = 500
	// maxDrain is a pipe's largest capacity, so a grandchild that writes
	// without end cannot keep Close waiting.
	maxDrain = 1 << 20
)

// Capture copies a child's output from a pipe into the log.
type Capture struct {
	log     *Log
	source  string
	r, w    *os.File
	done    chan struct{}
	closing sync.Once
	mask    *strings.Replacer

	mu    sync.Mutex
	split splitter
	last  []string
}

// Capture opens a pipe whose lines enter the log under source, a single word.
// Each of the secrets is masked wherever a line contains it.
func (l *Log) Capture(source string, secrets ...string) (*Capture, error) {
	if source == "" || strings.ContainsFunc(source, func(c rune) bool { return c == ' ' || needsEscape(c) }) {
		return nil, fmt.Errorf("log source %q is not a single word", source)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("open a pipe for the log: %w", err)
	}
	// Opening /dev/stdout checks the pipe's mode, and the child may run as
	// another user. Systems that refuse the change make no such check.
	_ = w.Chmod(0o622)
	parts := partsOf(secrets)
	c := &Capture{log: l, source: source, r: r, w: w, done: make(chan struct{}), mask: maskOf(parts), split: splitter{whole: parts}}
	go c.run()
	return c, nil
}

// File returns the end of the pipe that the child writes to.
func (c *Capture) File() *os.File { return c.w }

// Started closes this process's copy of File, once the child has its own.
func (c *Capture) Started() { _ = c.w.Close() }

// Close logs what is already in the pipe and releases it, without waiting for
// writers that are still alive. It may be repeated.
func (c *Capture) Close() {
	c.closing.Do(func() {
		c.Started()
		// This fails only if the reader has already finished.
		_ = c.r.SetReadDeadline(time.Unix(1, 0))
		<-c.done
	})
}

// Last returns the latest lines, shortened, an unfinished one included. Only
// after Close is it sure to have all that the child wrote.
func (c *Capture) Last() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return keepLast(slices.Clone(c.last), c.masked(c.split.peek()))
}

func (c *Capture) run() {
	defer close(c.done)
	buf := make([]byte, 16<<10)
	for {
		n, err := c.r.Read(buf)
		c.take(buf[:n])
		if err != nil {
			break
		}
	}
	c.drain(buf)
	_ = c.r.Close()
	c.record(c.split.flush)
}

// drain reads until the pipe is empty; the descriptor does not block.
func (c *Capture) drain(buf []byte) {
	raw, err := c.r.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for total := 0; total < maxDrain; {
			n, _ := syscall.Read(int(fd), buf)
			if n <= 0 {
				return
			}
			c.take(buf[:n])
			total += n
		}
	})
}

func (c *Capture) take(p []byte) { c.record(func() []string { return c.split.feed(p) }) }

func (c *Capture) record(next func() []string) {
	c.mu.Lock()
	lines := c.masked(next())
	c.last = keepLast(c.last, lines)
	c.mu.Unlock()
	c.log.write(c.source, lines)
}

func keepLast(last, lines []string) []string {
	for _, line := range lines[max(0, len(lines)-lastLines):] {
		if len(line) > lastLineBytes {
			line = strings.ToValidUTF8(line[:lastLineBytes], "") + "..."
		}
		last = append(last, line)
	}
	return slices.Delete(last, 0, max(0, len(last)-lastLines))
}
