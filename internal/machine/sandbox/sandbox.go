// Package sandbox gives a host namespaces of its own: for its network, its processes and its view of the files.
//
// A Factory makes sandboxes ahead of the wakes. A wake shows its folders in one with Open, and starts programs in it with Enter.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
	"torpor/internal/machine/wait"
)

// Sandbox is one set of namespaces.
//
// Its first process is cat, reading a pipe from the daemon. That is all that a pid namespace needs: the
// kernel reaps the orphans for it, and kills everything in the namespace when it ends, as it does with the daemon.
type Sandbox struct {
	factory *Factory
	first   vfork.Child
	// lifeline is the daemon's end of the first process's input.
	lifeline *os.File
	// frames is the far end of the network's link, until TakeWire. It is nil if there is no private network.
	frames *os.File
	ids    *idRange

	mu sync.Mutex
	// sockets are unused TCP sockets of the private network.
	sockets []int
	closed  bool
}

// sharing is a process whose descriptors appear in the daemon.
var sharing = vfork.Process{Flags: unix.CLONE_FILES}

func (f *Factory) create(network bool) (_ *Sandbox, err error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }()
	echo, output, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	defer func() { _, _ = echo.Close(), output.Close() }()

	flags := unix.CLONE_FILES | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if network {
		flags |= unix.CLONE_NEWNET
	}
	if f.can.Rootless {
		flags |= unix.CLONE_NEWUSER
	}
	s := vfork.New(vfork.Process{Flags: flags})
	if f.can.Rootless {
		s.Write("give up setgroups", "/proc/self/setgroups", "deny")
		s.Write("map the user", "/proc/self/uid_map", fmt.Sprintf("%[1]d %[1]d 1", os.Geteuid()))
		s.Write("map the group", "/proc/self/gid_map", fmt.Sprintf("%[1]d %[1]d 1", os.Getegid()))
	}
	// As a slave, the namespace propagates no mount to the machine, and pins none that the machine removes.
	mount(s, "detach the mounts", "", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	mount(s, "mount /proc", "proc", "/proc", "proc", plain|unix.MS_NOEXEC, "")
	mountTerminals(s, "")
	s.Write("", "/proc/sys/kernel/ns_last_pid", strconv.Itoa(f.nextPIDs()))
	var opened networkSockets
	if network {
		opened = openNetwork(s)
	}
	s.OwnFiles()
	s.Call("leave the working folder", unix.SYS_CHDIR, vfork.Text("/"))
	for fd, file := range []*os.File{input, output, output} {
		s.Call("connect the first process", unix.SYS_DUP3, vfork.Int(int(file.Fd())), vfork.Int(fd))
	}
	b := &Sandbox{factory: f, lifeline: lifeline}
	b.first, err = s.Start(vfork.Program{Path: f.cat, Args: []string{"cat"}, ReapsOrphans: true})
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	_ = output.Close() // so that the read below ends if cat does
	if network {
		err = b.setUpNetwork(opened)
	}
	if err == nil {
		err = awaitEcho(lifeline, echo)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// awaitEcho returns once cat has loaded its libraries, which an image's root would not have.
func awaitEcho(input io.Writer, output io.Reader) error {
	answer := make([]byte, 200)
	_, err := input.Write([]byte{0})
	n, readErr := output.Read(answer)
	if err != nil || readErr != nil || n != 1 {
		return fmt.Errorf("cat does not run as the first process: %q: %w", answer[:n], errors.Join(err, readErr, io.ErrNoProgress))
	}
	return nil
}

// FirstPID returns the process that adopts the sandbox's orphans.
func (b *Sandbox) FirstPID() int { return b.first.PID }

func (b *Sandbox) proc(name string) string { return "/proc/" + strconv.Itoa(b.first.PID) + "/" + name }

// Root returns a path by which the daemon sees the files as the sandbox does. Symlinks below it must be resolved against it.
func (b *Sandbox) Root() string { return b.proc("root") }

// join has a script enter namespaces. That of mounts must be last, as it takes the machine's /proc away.
func (b *Sandbox) join(s *vfork.Script, namespaces ...string) {
	if b.factory.can.Rootless {
		namespaces = append([]string{"user"}, namespaces...)
	}
	for _, name := range namespaces {
		what := "enter the " + name + " namespace"
		s.Call(what, unix.SYS_SETNS, s.OpenPath(what, b.proc("ns/"+name), unix.O_RDONLY))
	}
}

// Enter has the rest of a script run as a new process of the sandbox. The script must share the daemon's descriptors so far.
func (b *Sandbox) Enter(s *vfork.Script, process vfork.Process, privateNetwork bool) {
	if privateNetwork {
		b.join(s, "net", "ipc", "uts", "pid", "mnt")
	} else {
		b.join(s, "ipc", "uts", "pid", "mnt")
	}
	s.Fork(process)
}

// End kills all that is in the sandbox, and returns when it is gone. The caller must be reaping the processes that it started there.
func (b *Sandbox) End(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	_ = unix.PidfdSendSignal(b.first.PidFD, unix.SIGKILL, nil, 0) // it fails only if the process has ended
	const pollMilliseconds = 50
	for !b.endsWithin(pollMilliseconds) {
		if ctx.Err() != nil {
			return fmt.Errorf("a process outlives its namespace, as when a disk hangs: %w", ctx.Err())
		}
	}
	return nil
}

// Close ends the sandbox, as End does, and frees it.
func (b *Sandbox) Close() {
	wait.Signal(b.factory.ended)
	b.mu.Lock()
	sockets := b.sockets
	b.sockets, b.closed = nil, true
	b.mu.Unlock()
	for _, fd := range sockets {
		_ = unix.Close(fd) // it was never used
	}
	_ = unix.PidfdSendSignal(b.first.PidFD, unix.SIGKILL, nil, 0) // it fails only if the process has ended
	for errors.Is(unix.Waitid(unix.P_PIDFD, b.first.PidFD, new(unix.Siginfo), unix.WEXITED, nil), unix.EINTR) {
	}
	_, _, _ = unix.Close(b.first.PidFD), b.lifeline.Close(), b.frames.Close()
	b.ids.release()
}

func (b *Sandbox) endsWithin(milliseconds int) bool {
	ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(b.first.PidFD), Events: unix.POLLIN}}, milliseconds) // after a signal, nothing is ready
	return ended > 0
}
