package process

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
)

// bindSocket returns a stream socket that is bound to addr.
func bindSocket(domain int, addr unix.Sockaddr) (*os.File, error) {
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, addr); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func listenLoopback() (int, *os.File, error) {
	f, err := bindSocket(unix.AF_INET, &unix.SockaddrInet4{Addr: loopback})
	if err != nil {
		return 0, nil, err
	}
	addr, err := unix.Getsockname(int(f.Fd()))
	if err := errors.Join(err, unix.Listen(int(f.Fd()), 65535)); err != nil {
		return 0, nil, errors.Join(err, f.Close())
	}
	return addr.(*unix.SockaddrInet4).Port, f, nil
}

// portRange avoids the ports that the kernel gives to outgoing connections.
var portRange = sync.OnceValues(func() (first, end int) {
	low, high := 32768, 60999
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &low, &high)
	}
	switch {
	case low >= 20000:
		return 12000, low
	case high <= 61000:
		return high + 1, 65536
	}
	return 12000, 32768
})

// reservePort picks a free port. The reservation is a name in the abstract socket
// namespace, which every daemon on the machine sees and which ends with its process.
func reservePort() (int, *os.File, error) {
	first, end := portRange()
	offset := rand.IntN(end - first)
	for i := range end - first {
		port := first + (offset+i)%(end-first)
		reservation, err := bindSocket(unix.AF_UNIX, &unix.SockaddrUnix{Name: "@torpor-port-" + strconv.Itoa(port)})
		if err == nil {
			err = portFree(port)
			if err == nil {
				return port, reservation, nil
			}
			_ = reservation.Close()
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return 0, nil, err
		}
	}
	return 0, nil, fault.New(fault.Unavailable, `every port from %d to %d is taken; use listen = "unix"`, first, end-1)
}

func portFree(port int) error {
	// A child forked meanwhile would keep the probe socket bound until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := bindSocket(unix.AF_INET, &unix.SockaddrInet4{Port: port})
	if err != nil {
		return err
	}
	return probe.Close()
}
