package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
)

// dialVerified looks at the listener before and after connecting, so the
// connection cannot have reached a listener that came and went in between.
func (e *Endpoint) dialVerified(ctx context.Context) (net.Conn, error) {
	before, err := e.tree.rt.listeners(e.port)
	if err != nil {
		return nil, err
	}
	own := e.verified.Load() == before.inode
	if !own {
		own, err = e.tree.ownsListener(before)
		if err != nil {
			return nil, err
		}
	}
	var conn net.Conn
	if own {
		e.verified.Store(before.inode)
		conn, err = dialLoopback(ctx, e.port)
		if err != nil {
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
	own, err := t.hasSocket(l.inode)
	if errors.Is(err, fs.ErrPermission) {
		if t.rt.caps.Isolated {
			return t.hasUser(l.uid), nil
		}
		return false, fmt.Errorf("the app hides its descriptors, so its listener cannot be told from a stranger's; use listen = \"unix\": %w", ErrForeignListener)
	}
	return own, err
}

// hasSocket reports whether a process of the tree has the socket open. It tries
// the processes that Start began first, which usually saves a search.
func (t *Tree) hasSocket(inode uint64) (bool, error) {
	name := "socket:[" + strconv.FormatUint(inode, 10) + "]"
	var denied error
	hasOpen := func(pid int) bool {
		fds, err := numbersIn(procPath(pid, "fd"))
		for _, fd := range fds {
			var target string
			target, err = os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
			if target == name {
				return true
			}
		}
		if errors.Is(err, fs.ErrPermission) {
			denied = err
		}
		return false
	}
	if slices.ContainsFunc(t.started(), func(p *Process) bool { return hasOpen(p.pid) }) {
		return true, nil
	}
	members, err := t.container.members()
	if slices.ContainsFunc(members, func(p proc) bool { return hasOpen(p.pid) }) {
		return true, nil
	}
	return false, errors.Join(err, denied)
}

func dialLoopback(ctx context.Context, port int) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(port)))
	if err != nil {
		return nil, err
	}
	return conn, nil
}
