package egress

import (
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxPacket = 64 << 10

var buffers = sync.Pool{New: func() any { return new([maxPacket]byte) }}

// readPacket waits for a packet and calls use with it. It has no buffer while it waits, since most hosts send nothing.
func readPacket(from syscall.Conn, use func([]byte)) error {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	var buffer *[maxPacket]byte
	var n int
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		buffer = buffers.Get().(*[maxPacket]byte)
		n, readErr = unix.Read(int(fd), buffer[:])
		if errors.Is(readErr, unix.EAGAIN) {
			buffers.Put(buffer)
			return false
		}
		return true
	})
	if err != nil {
		return err
	}
	defer buffers.Put(buffer)
	if readErr == nil {
		use(buffer[:n])
	}
	return readErr
}
