package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/places"
	"torpor/internal/machine/wait"
)

// newAlias returns a short path for a socket, through a symlink that prepareSocket makes.
func (r *Runtime) newAlias() string {
	return filepath.Join(r.links, rand.Text()[:12], places.SocketName)
}

// alias returns the symlink that stands in for a socket folder whose own path
// is too long to bind, or "".
func (t *Tree) alias() string {
	if dir := filepath.Dir(t.paths.Socket); filepath.Dir(dir) == t.rt.links {
		return dir
	}
	return ""
}

func (t *Tree) prepareSocket() error {
	if err := disk.RemoveAll(filepath.Join(t.spec.Run(), places.SocketName)); err != nil || t.alias() == "" {
		return err
	}
	if err := os.Mkdir(t.rt.links, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var st unix.Stat_t
	if err := unix.Lstat(t.rt.links, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR || int(st.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not the daemon's own folder; remove it", t.rt.links)
	}
	return os.Symlink(t.spec.Run(), t.alias())
}

func (t *Tree) removeAlias() error {
	if t.alias() == "" {
		return nil
	}
	return ignoreMissing(os.Remove(t.alias()))
}

// dialUnix connects through a handle on the socket file, which follows no
// symlink and has a short name however deep the folder is.
func (e *Endpoint) dialUnix(ctx context.Context) (net.Conn, error) {
	fd, err := e.tree.openRunFile(places.SocketName, unix.O_PATH)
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
	// TCP waits while the backlog is full; a unix socket leaves that to the caller.
	for errors.Is(err, unix.EAGAIN) && wait.Sleep(ctx, time.Millisecond) == nil {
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
	case t.hasUser(int(peer.Uid)), pid > 0 && e.verified.Load() == uint64(pid):
		return nil
	case !t.rt.caps.Isolated && t.madeListener(pid):
		e.verified.Store(uint64(pid))
		return nil
	}
	return fmt.Errorf("%s, pid %d: %w", t.paths.Socket, pid, ErrForeignListener)
}

// madeListener reports whether the process that called listen is the tree's
// or, if it has exited, left the socket to a process of the tree.
func (t *Tree) madeListener(pid int) bool {
	if slices.ContainsFunc(t.started(), func(p *Process) bool { return p.pid == pid }) {
		return true
	}
	if members, _ := t.container.members(); slices.ContainsFunc(members, func(p proc) bool { return p.pid == pid }) {
		return true
	}
	if p, err := readProc(pid); err == nil && !p.dead() {
		return false
	}
	table, _ := os.ReadFile(t.netFile("unix"))
	for line := range strings.Lines(string(table)) {
		if strings.HasSuffix(line, " "+t.paths.Socket+"\n") {
			inode, _ := strconv.ParseUint(strings.Fields(line)[6], 10, 64)
			if open, _ := t.hasSocket(inode); open {
				return true
			}
		}
	}
	return false
}
