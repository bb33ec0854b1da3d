package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Exit is how a process ended. Code is -1 after a signal.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

func (e Exit) String() string {
	if e.Signal == 0 {
		return "status " + strconv.Itoa(e.Code)
	}
	if name := unix.SignalName(e.Signal); name != "" {
		return "signal " + name
	}
	return "signal " + strconv.Itoa(int(e.Signal))
}

// Process is a program that Start began.
type Process struct {
	tree *Tree
	pid  int
	main bool
	done chan struct{}

	mu     sync.Mutex
	reaped bool // until then, the pid cannot be reused
	exit   Exit
}

func (p *Process) reap(pidfd *os.File) {
	for awaitFile(context.Background(), pidfd, func(int) bool { return p.collect() }) != nil {
		// The poller refused the descriptor, so this wait costs a thread.
		_ = unix.Waitid(unix.P_PID, p.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		if p.collect() {
			break
		}
	}
	_ = pidfd.Close()
	close(p.done)
	p.tree.mu.Lock()
	defer p.tree.mu.Unlock()
	p.tree.running = slices.DeleteFunc(p.tree.running, func(q *Process) bool { return q == p })
}

func (p *Process) collect() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var status unix.WaitStatus
	var spent unix.Rusage
	pid, err := unix.Wait4(p.pid, &status, unix.WNOHANG, &spent)
	switch {
	case err != nil:
		p.exit = Exit{Code: -1}
	case pid == 0:
		return false
	case status.Signaled():
		p.exit = Exit{Code: -1, Signal: status.Signal()}
	default:
		p.exit = Exit{Code: status.ExitStatus()}
	}
	p.tree.used.addReaped(time.Duration(spent.Utime.Nano() + spent.Stime.Nano()))
	p.reaped = true
	return true
}

// PID returns the process id.
func (p *Process) PID() int { return p.pid }

// Done is closed once the process has exited and been reaped.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit is valid after Done.
func (p *Process) Exit() Exit {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exit
}

// Kill kills the process and what is left of its process group.
func (p *Process) Kill() error {
	if p.killWhileUnreaped() {
		return nil
	}
	members, err := p.tree.container.members()
	if slices.ContainsFunc(members, func(m proc) bool { return m.pid == p.pid }) {
		return err // the pid was reused, so the group belongs to another process
	}
	members = slices.DeleteFunc(members, func(m proc) bool { return m.group != p.pid })
	return errors.Join(err, signalAll(members, syscall.SIGKILL))
}

func (p *Process) signal(sig syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reaped {
		_ = unix.Kill(p.pid, sig) // it cannot fail for a child that is not reaped
	}
}

func (p *Process) killWhileUnreaped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.reaped && unix.Kill(-p.pid, unix.SIGKILL) == nil
}
