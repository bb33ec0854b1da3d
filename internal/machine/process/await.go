package process

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pollable hands a pidfd to the runtime's poller, so that a wait on it blocks no thread.
func pollable(pidfd int) *os.File {
	_ = unix.SetNonblock(pidfd, true) // fails only for a closed descriptor
	return os.NewFile(uintptr(pidfd), "pidfd")
}

// awaitFile calls ready at once and on each event of f, until it returns true.
func awaitFile(ctx context.Context, f *os.File, ready func(fd int) bool) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if err := f.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	var done bool
	if err := raw.Control(func(fd uintptr) { done = ready(int(fd)) }); err != nil || done {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = f.SetReadDeadline(time.Unix(1, 0)) // the same call succeeded above
		close(interrupted)
	})
	err = raw.Read(func(fd uintptr) bool { return ready(int(fd)) })
	if !stop() {
		<-interrupted
		if err != nil {
			return ctx.Err()
		}
	}
	return err
}

// stopper ends a goroutine and waits for it. It is nil if none was started.
type stopper func()

// background runs work, which must return after cancel.
func background(cancel context.CancelFunc, work func()) stopper {
	var running sync.WaitGroup
	running.Go(work)
	return func() {
		cancel()
		running.Wait()
	}
}

func (s stopper) stop() {
	if s != nil {
		s()
	}
}
