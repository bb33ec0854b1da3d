package process

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// listener is the socket that a connection to a loopback port would reach.
type listener struct {
	inode, cgroup uint64 // cgroup is zero when the kernel does not say
	uid           int
}

// listenerLookup returns errRefused when nothing listens.
type listenerLookup func(port int) (listener, error)

// chooseListenerLookup tests netlink on a real listener, because a kernel without
// sock_diag for TCP answers as if nothing listened.
func chooseListenerLookup() listenerLookup {
	port, f, err := listenLoopback()
	if err != nil {
		return listenerFromProc
	}
	defer func() { _ = f.Close() }()
	if _, err := listenerFromNetlink(port); err != nil {
		return listenerFromProc
	}
	return listenerFromNetlink
}

// Sizes and numbers from linux/inet_diag.h.
const (
	diagRequestSize = 56
	diagReplySize   = 72
	diagCgroupID    = 21
	tcpListen       = 10
)

// listenerFromNetlink asks for one socket, which the kernel finds as it would
// for a SYN: wildcard and dual-stack listeners included, with no table walk.
func listenerFromNetlink(port int) (listener, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return listener{}, fmt.Errorf("sock_diag: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	order := binary.NativeEndian
	var message [unix.NLMSG_HDRLEN + diagRequestSize]byte
	order.PutUint32(message[0:], uint32(len(message)))
	order.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(message[6:], unix.NLM_F_REQUEST)
	request := message[unix.NLMSG_HDRLEN:]
	request[0], request[1] = unix.AF_INET, unix.IPPROTO_TCP
	order.PutUint32(request[4:], 1<<tcpListen)
	binary.BigEndian.PutUint16(request[8:], uint16(port))
	copy(request[12:], loopback[:])
	copy(request[28:], loopback[:])
	order.PutUint64(request[48:], ^uint64(0)) // any cookie
	if _, err := unix.Write(fd, message[:]); err != nil {
		return listener{}, fmt.Errorf("sock_diag: %w", err)
	}
	var buf [1024]byte
	n, _, err := unix.Recvfrom(fd, buf[:], unix.MSG_DONTWAIT)
	if err != nil {
		return listener{}, fmt.Errorf("sock_diag: %w", err)
	}
	reply := buf[unix.NLMSG_HDRLEN:max(n, unix.NLMSG_HDRLEN)]
	if order.Uint16(buf[4:]) == unix.NLMSG_ERROR && len(reply) >= 4 {
		if errno := unix.Errno(-int32(order.Uint32(reply))); errno != unix.ENOENT {
			return listener{}, fmt.Errorf("sock_diag: %w", errno)
		}
		return listener{}, errRefused
	}
	if len(reply) < diagReplySize {
		return listener{}, errors.New("sock_diag: short reply")
	}
	l := listener{uid: int(order.Uint32(reply[64:])), inode: uint64(order.Uint32(reply[68:]))}
	if reply[1] != tcpListen || l.inode == 0 {
		return listener{}, errRefused
	}
	for attrs := reply[diagReplySize:]; len(attrs) >= 12; {
		if order.Uint16(attrs[2:]) == diagCgroupID {
			l.cgroup = order.Uint64(attrs[4:])
		}
		size := (int(order.Uint16(attrs)) + 3) &^ 3
		attrs = attrs[min(max(size, 4), len(attrs)):]
	}
	return l, nil
}
