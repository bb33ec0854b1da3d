package process

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/wait"
)

// startReaper makes the daemon the parent of its trees' orphans, and collects them.
func startReaper() (stopper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	return background(cancel, func() {
		defer signal.Stop(exits)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-exits:
				// Most children are reaped by whoever started them, and waiting for that saves a search.
				_ = wait.Sleep(ctx, 50*time.Millisecond)
				reapOrphans()
			}
		}
	}), nil
}

// reapOrphans collects the dead children that nobody in this process waits
// for. A child that this process started is in its session or leads one, and
// both os/exec and Tree.Start keep a pidfd for it until they have its status.
func reapOrphans() {
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); err != nil || info.Signo == 0 {
		return
	}
	all, _ := listProcs() // the next SIGCHLD tries again
	ownSession, _ := unix.Getsid(0)
	var awaited map[int]bool
	for _, p := range all {
		if p.parent != os.Getpid() || !p.dead() || p.session == ownSession {
			continue
		}
		if p.session == p.pid {
			if awaited == nil {
				awaited = openPidfds()
			}
			if awaited == nil || awaited[p.pid] {
				continue
			}
		}
		_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil)
	}
}

// openPidfds returns the pids that this process has a pidfd for, or nil if it cannot tell.
func openPidfds() map[int]bool {
	fds, err := numbersIn("/proc/self/fd")
	if err != nil {
		return nil
	}
	awaited := map[int]bool{}
	for _, fd := range fds {
		if target, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); !strings.Contains(target, "pidfd") {
			continue
		}
		info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
		if ignoreMissing(err) != nil {
			return nil
		}
		_, rest, _ := strings.Cut(string(info), "\nPid:")
		var pid int
		if _, err := fmt.Sscan(rest, &pid); err == nil {
			awaited[pid] = true
		}
	}
	return awaited
}
