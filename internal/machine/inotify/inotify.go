// Package inotify reports changes in folders through inotify.
//
// It exists beside the usual libraries for one call, Drain: a caller can make
// sure that every change made so far has been reported, which a channel of
// events cannot promise.
package inotify

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Op is what happened to a path.
type Op int

// The ops.
const (
	// Written is a write or a truncation.
	Written Op = iota
	// Closed is the last close of a file that was open for writing.
	Closed
	// Altered is a change of mode, times or link count.
	Altered
	Appeared
	Gone
	// Lost says that events were dropped, so anything may have changed.
	Lost
)

// Event is one change. The path "." is the folder itself.
type Event struct {
	Op   Op
	Path string
}

const mask = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_MOVED_TO |
	unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

// Hub is a node's one inotify instance. Linux allows a user few of them, and
// takes milliseconds to close one.
type Hub struct {
	fd   int
	file *os.File
	// reading is set while events have left the kernel but not reached their sinks.
	reading atomic.Bool

	mu      sync.Mutex
	watches map[int32]watchedFolder
	buffer  [64 << 10]byte
}

// watchedFolder is the folder that one watch descriptor stands for.
type watchedFolder struct {
	folder *Folder
	path   string
}

// NewHub starts to deliver events.
func NewHub() (*Hub, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("start the file watcher: %w; see the sysctl fs.inotify.max_user_instances", err)
	}
	h := &Hub{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), watches: map[int32]watchedFolder{}}
	raw, err := h.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, h.file.Close())
	}
	go func() {
		_ = raw.Read(func(uintptr) bool { // Read fails when the hub closes
			h.Drain()
			return false
		})
	}()
	return h, nil
}

// Close ends the hub. No Drain may follow.
func (h *Hub) Close() error { return h.file.Close() }

// Drain returns once every change made before the call has reached its sink.
// With nothing to report it costs one system call and no lock.
func (h *Hub) Drain() {
	if queued, err := unix.IoctlGetInt(h.fd, unix.TIOCINQ); err == nil && queued == 0 && !h.reading.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reading.Store(true)
	defer h.reading.Store(false)
	// Reading no more than is queued now keeps a busy writer from delaying the caller.
	queued, err := unix.IoctlGetInt(h.fd, unix.TIOCINQ)
	for err == nil && queued > 0 {
		var n int
		n, err = unix.Read(h.fd, h.buffer[:])
		if err == nil {
			queued -= n
			h.dispatch(h.buffer[:n])
		}
	}
	if err != nil {
		h.reportLost()
	}
}

func (h *Hub) dispatch(events []byte) {
	for len(events) >= unix.SizeofInotifyEvent {
		wd, bits := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
		name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
		events = events[end:]
		at, known := h.watches[wd]
		switch {
		case bits&unix.IN_Q_OVERFLOW != 0:
			h.reportLost()
		case !known:
		case bits&unix.IN_IGNORED != 0:
			h.forget(wd)
		case len(name) > 0:
			at.folder.sink(Event{Op: opOf(bits), Path: path.Join(at.path, string(name))})
		case at.path == ".":
			at.folder.sink(Event{Op: opOf(bits), Path: "."})
		}
	}
}

func opOf(bits uint32) Op {
	switch {
	case bits&unix.IN_MODIFY != 0:
		return Written
	case bits&unix.IN_CLOSE_WRITE != 0:
		return Closed
	case bits&unix.IN_ATTRIB != 0:
		return Altered
	case bits&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return Appeared
	}
	return Gone
}

func (h *Hub) reportLost() {
	for _, at := range h.watches {
		if at.path == "." {
			at.folder.sink(Event{Op: Lost, Path: "."})
		}
	}
}

func (h *Hub) forget(wd int32) {
	if at, known := h.watches[wd]; known {
		delete(h.watches, wd)
		delete(at.folder.watches, at.path)
	}
}

// Folder is one watched tree. Its owner adds each folder in it before reading that folder.
type Folder struct {
	hub     *Hub
	root    string
	sink    func(Event)
	watches map[string]int32
}

// Folder returns a tree with no watches yet. The sink runs under the hub's
// lock, so it must be quick and must not call the hub.
func (h *Hub) Folder(root string, sink func(Event)) *Folder {
	return &Folder{hub: h, root: root, sink: sink, watches: map[string]int32{}}
}

// Add watches the folder at a relative path. A folder that has moved takes its new path.
func (f *Folder) Add(relative string) error {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	added, err := unix.InotifyAddWatch(f.hub.fd, filepath.Join(f.root, relative), mask)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("the kernel allows no more file watches; raise the sysctl fs.inotify.max_user_watches")
	}
	if err != nil {
		return &os.PathError{Op: "watch", Path: relative, Err: err}
	}
	wd := int32(added)
	if old, ok := f.watches[relative]; ok && old != wd {
		f.remove(relative)
	}
	f.hub.forget(wd)
	f.hub.watches[wd], f.watches[relative] = watchedFolder{folder: f, path: relative}, wd
	return nil
}

// Remove stops watching the folder that was last added at a relative path.
func (f *Folder) Remove(relative string) {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	f.remove(relative)
}

func (f *Folder) remove(relative string) {
	if wd, ok := f.watches[relative]; ok {
		_, _ = unix.InotifyRmWatch(f.hub.fd, uint32(wd)) // the kernel drops the watch of a deleted folder itself
		f.hub.forget(wd)
	}
}

// Close removes every watch. The sink is not called again.
func (f *Folder) Close() {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	for relative := range f.watches {
		f.remove(relative)
	}
}
