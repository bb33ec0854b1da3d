package torture

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// ownerOf finds the node at the other end of a connection, if it still lives.
// On loopback all come from one address, so only the kernel can tell.
func ownerOf(conn net.Conn, nodes []*node) *node {
	inode := inodeOf(conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr))
	if inode == 0 {
		return nil
	}
	socket := fmt.Sprintf("socket:[%d]", inode)
	for _, n := range nodes {
		dir := fmt.Sprintf("/proc/%d/fd/", n.pid.Load())
		descriptors, _ := os.ReadDir(dir) // a node that is down has none
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(dir + descriptor.Name()); target == socket {
				return n
			}
		}
	}
	return nil
}

// inodeOf asks sock_diag for one socket, since /proc/net/tcp takes seconds on a busy machine. It is zero if there is none.
func inodeOf(from, to *net.TCPAddr) uint32 {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	// The layouts are those of struct inet_diag_req_v2 and struct inet_diag_msg.
	const requestSize, inodeAt = unix.SizeofNlMsghdr + 56, unix.SizeofNlMsghdr + 68
	message := make([]byte, 4096)
	binary.NativeEndian.PutUint32(message, requestSize)
	binary.NativeEndian.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST)
	request := message[unix.SizeofNlMsghdr:]
	request[0], request[1] = unix.AF_INET, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(request[8:], uint16(from.Port))
	binary.BigEndian.PutUint16(request[10:], uint16(to.Port))
	copy(request[12:], from.IP.To4())
	copy(request[28:], to.IP.To4())
	binary.NativeEndian.PutUint64(request[48:], 1<<64-1) // no cookie
	if _, err := unix.Write(fd, message[:requestSize]); err != nil {
		return 0
	}
	if _, err := unix.Read(fd, message); err != nil || binary.NativeEndian.Uint16(message[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0
	}
	return binary.NativeEndian.Uint32(message[inodeAt:])
}
