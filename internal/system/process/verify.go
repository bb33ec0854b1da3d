package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// dialVerified looks at the listener before and after connecting, so the
// connection cannot have reached one that came and went in between.
func (e *Endpoint) dialVerified(ctx context.Context) (net.Conn, error) {
	before, err := e.tree.rt.listeners(e.port)
	if err != nil {
		return nil, err
	}
	own := e.verified.Load() == before.inode
	if !own {
		if own, err = e.tree.ownsListener(before); err != nil {
			return nil, err
		}
	}
	var conn net.Conn
	if own {
		e.verified.Store(before.inode)
		if conn, err = e.dialPort(ctx); err != nil {
			return nil, err
		}
	}
	after, err := e.tree.rt.listeners(e.port)
	if err == nil && after.inode != before.inode {
		err = errRefused
	}
	switch {
	case err == nil && own:
		return conn, nil
	case err == nil:
		return nil, fmt.Errorf("port %d, uid %d: %w", e.port, before.uid, ErrForeignListener)
	case own:
		_ = conn.Close()
	}
	return nil, err
}

func (t *Tree) ownsListener(l listener) (bool, error) {
	if l.cgroup != 0 && l.cgroup == t.cgroupID {
		return true, nil
	}
	own, err := t.holdsSocket(l.inode)
	if errors.Is(err, fs.ErrPermission) {
		if t.rt.caps.Isolated {
			return l.uid == t.uid, nil
		}
		return false, fmt.Errorf("the app hides its descriptors, so its listener cannot be told from a stranger's; use listen = \"unix\": %w", ErrForeignListener)
	}
	return own, err
}

// holdsSocket tries the started processes first, which saves a search.
func (t *Tree) holdsSocket(inode uint64) (bool, error) {
	name := "socket:[" + strconv.FormatUint(inode, 10) + "]"
	var denied error
	holds := func(pid int) bool {
		fds, err := numbersIn(procPath(pid, "fd"))
		for _, fd := range fds {
			var target string
			if target, err = os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd))); target == name {
				return true
			}
		}
		if errors.Is(err, fs.ErrPermission) {
			denied = err
		}
		return false
	}
	if slices.ContainsFunc(t.started(), func(p *Process) bool { return holds(p.pid) }) {
		return true, nil
	}
	members, err := t.box.members()
	if slices.ContainsFunc(members, func(p proc) bool { return holds(p.pid) }) {
		return true, nil
	}
	return false, errors.Join(err, denied)
}

// dialUnix connects through a handle on the socket file, which follows no
// symlink and has a short name however deep the folder is.
func (e *Endpoint) dialUnix(ctx context.Context) (net.Conn, error) {
	fd, err := e.tree.openRunFile(socketName, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		return nil, errRefused
	} else if err != nil {
		return nil, fmt.Errorf("open the app's socket: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, fmt.Errorf("%s is not a socket: %w", e.tree.paths.Socket, ErrForeignListener)
	}
	var dialer net.Dialer
	addr := &net.UnixAddr{Net: "unix", Name: "/proc/self/fd/" + strconv.Itoa(fd)}
	conn, err := dialer.DialUnix(ctx, "unix", nil, addr)
	// TCP waits for room in a full backlog; a unix socket leaves that to the caller.
	for errors.Is(err, unix.EAGAIN) && pause(ctx, time.Millisecond) == nil {
		conn, err = dialer.DialUnix(ctx, "unix", nil, addr)
	}
	if err != nil {
		return nil, err
	}
	if err := e.checkPeer(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (e *Endpoint) checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	t, pid := e.tree, int(peer.Pid)
	switch {
	case t.rt.caps.Isolated && int(peer.Uid) == t.uid, pid > 0 && e.verified.Load() == uint64(pid):
		return nil
	case !t.rt.caps.Isolated && t.madeListener(pid):
		e.verified.Store(uint64(pid))
		return nil
	}
	return fmt.Errorf("%s, pid %d: %w", t.paths.Socket, pid, ErrForeignListener)
}

// madeListener reports whether the process that called listen is the tree's
// or, if it has exited, left the socket with one that is.
func (t *Tree) madeListener(pid int) bool {
	if slices.ContainsFunc(t.started(), func(p *Process) bool { return p.pid == pid }) {
		return true
	}
	if members, _ := t.box.members(); slices.ContainsFunc(members, func(p proc) bool { return p.pid == pid }) {
		return true
	}
	if p, err := readProc(pid); err == nil && !p.dead() {
		return false
	}
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if strings.HasSuffix(line, " "+t.paths.Socket+"\n") {
			inode, _ := strconv.ParseUint(strings.Fields(line)[6], 10, 64)
			if held, _ := t.holdsSocket(inode); held {
				return true
			}
		}
	}
	return false
}
