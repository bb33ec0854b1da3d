package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// spawner starts children from threads of its own. A mount namespace and
// no_new_privs belong to a thread, and the parent-death signal fires when one ends.
type spawner struct {
	jobs    chan func(*thread)
	quit    chan struct{}
	threads sync.WaitGroup
}

// thread is the state of one of the spawner's threads.
type thread struct {
	home *os.File // the daemon's mount namespace, once the thread has left it
}

func startSpawner() *spawner {
	s := &spawner{jobs: make(chan func(*thread)), quit: make(chan struct{})}
	for range min(runtime.GOMAXPROCS(0), 8) {
		s.threads.Go(func() { s.serve(func() {}) })
	}
	return s
}

// serve never unlocks a thread that it changed, so the thread ends when serve returns.
func (s *spawner) serve(locked func()) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// /proc/self describes the main thread, which must therefore stay as
		// it is. While it is locked, the next goroutine gets another thread.
		moved := make(chan struct{})
		s.threads.Go(func() { s.serve(func() { close(moved) }) })
		<-moved
		runtime.UnlockOSThread()
		return
	}
	locked()
	var th thread
	for {
		select {
		case job := <-s.jobs:
			job(&th)
		case <-s.quit:
			_ = th.home.Close()
			return
		}
	}
}

func (s *spawner) stop() {
	if s != nil {
		close(s.quit)
		s.threads.Wait()
	}
}

// run calls work on a spawner thread, inside v unless that is nil.
func (s *spawner) run(v *view, work func() error) error {
	result := make(chan error, 1)
	select {
	case s.jobs <- func(th *thread) { result <- th.within(v, work) }:
		return <-result
	case <-s.quit:
		return ErrStopped
	}
}

func (th *thread) within(v *view, work func() error) (err error) {
	if v == nil {
		return work()
	}
	if th.home == nil {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("set no_new_privs: %w", err)
		}
		th.home, err = os.Open("/proc/thread-self/ns/mnt")
		if err != nil {
			return err
		}
	}
	// Entering the daemon's namespace first proves that the thread can return to it,
	// and guarantees that no host's namespace starts as a copy of another's.
	goHome := func() error { return unix.Setns(int(th.home.Fd()), unix.CLONE_NEWNS) }
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	if err := goHome(); err != nil {
		return fmt.Errorf("setns: %w", err)
	}
	defer func() { _ = goHome() }()
	if v.made != nil {
		if err := unix.Setns(int(v.made.Fd()), unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("setns: %w", err)
		}
		return work()
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	if err := v.mount(); err != nil {
		return err
	}
	return work()
}

// trySpawn reports whether a child gets as far as exec with these attributes.
func trySpawn(attr *syscall.SysProcAttr) error {
	_, err := syscall.ForkExec("/dev/null/none", []string{"none"}, &syscall.ProcAttr{Sys: attr})
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}
