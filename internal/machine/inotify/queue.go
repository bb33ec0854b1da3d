package inotify

import (
	"bytes"
	"encoding/binary"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// queue is one inotify instance.
type queue struct {
	fd   int
	file *os.File
	raw  syscall.RawConn
	// length is the number of events at which the kernel drops further ones.
	length int
	// reading is set while events have left the kernel but not reached their sinks.
	reading atomic.Bool

	mu      sync.Mutex
	trees   map[*Tree]bool
	watches map[int32]watch
	buffer  [8 << 10]byte
}

// watch is the folder that one watch descriptor stands for.
type watch struct {
	tree *Tree
	path string
}

func newQueue(length int) (*queue, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	q := &queue{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), length: length, trees: map[*Tree]bool{}, watches: map[int32]watch{}}
	q.raw, _ = q.file.SyscallConn() // It fails only for a nil file.
	go func() {
		_ = q.raw.Read(func(uintptr) bool { // Read fails when the queue closes
			q.deliver()
			return false
		})
	}()
	return q, nil
}

func (q *queue) join(t *Tree) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.trees[t] = true
}

// deliver hands the queued events to their sinks. The caller keeps the descriptor open.
func (q *queue) deliver() {
	if queued, err := unix.IoctlGetInt(q.fd, unix.TIOCINQ); err == nil && queued == 0 && !q.reading.Load() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reading.Store(true)
	defer q.reading.Store(false)
	// Reading no more than is queued now keeps a busy writer from delaying the caller.
	queued, err := unix.IoctlGetInt(q.fd, unix.TIOCINQ)
	events := 0
	for err == nil && queued > 0 {
		var n int
		n, err = unix.Read(q.fd, q.buffer[:])
		if err == nil {
			queued -= n
			events += q.dispatch(q.buffer[:n])
		}
	}
	if err != nil {
		q.reportLost()
	}
	q.curbFlood(events)
}

// curbFlood takes a tree off a shared queue that it has half filled, before it makes the others lose events.
func (q *queue) curbFlood(events int) {
	for t := range q.trees {
		if len(q.trees) > 1 && events > q.length/2 && t.backlog > events/2 {
			t.unwatch()
		}
		t.backlog = 0
	}
}

func (q *queue) dispatch(events []byte) (count int) {
	for ; len(events) >= unix.SizeofInotifyEvent; count++ {
		wd, bits := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
		name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
		events = events[end:]
		at, known := q.watches[wd]
		if known {
			at.tree.backlog++
		}
		switch op, tells := opOf(bits); {
		case bits&unix.IN_Q_OVERFLOW != 0:
			q.reportLost()
		case !known || !tells:
		case bits&unix.IN_IGNORED != 0:
			q.forget(wd)
		case len(name) > 0:
			at.tree.sink(Event{Op: op, Path: path.Join(at.path, string(name))})
		case at.path == ".":
			at.tree.sink(Event{Op: op, Path: "."})
		case bits&unix.IN_ISDIR != 0 && (op == Altered || op == Written):
			// Through a bind mount, or below the root, the parent's watch may not hear of this.
			at.tree.sink(Event{Op: Altered, Path: at.path})
		}
	}
	return count
}

func (q *queue) reportLost() {
	for t := range q.trees {
		if !t.unwatched {
			t.sink(Event{Op: Lost, Path: "."})
		}
	}
}

func (q *queue) forget(wd int32) {
	if at, known := q.watches[wd]; known {
		delete(q.watches, wd)
		delete(at.tree.watches, at.path)
		at.tree.count.Add(-1)
		at.tree.hub.watches.Add(-1)
	}
}

// removalsPerRead is how many of the events that removed watches leave fit into the buffer.
const removalsPerRead = 256

// readRemovals delivers a buffer of events. The caller has the lock.
func (q *queue) readRemovals() {
	was := q.reading.Swap(true)
	defer q.reading.Store(was)
	if n, err := unix.Read(q.fd, q.buffer[:]); err == nil {
		q.dispatch(q.buffer[:n])
	}
}
