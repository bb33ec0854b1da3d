package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"torpor/internal/machine/wait"
)

const (
	guardianName = "torpor-guardian"
	guardianVar  = "TORPOR_GUARDIAN"
)

// startGuardian keeps a process running that kills the node's trees once the daemon
// is gone. The guardian learns of that when the kernel closes the daemon's end of a pipe.
func startGuardian(r *Runtime) (stopper, error) {
	ctx, cancel := context.WithCancel(context.Background())
	launch := func() (*exec.Cmd, error) {
		cmd := exec.CommandContext(ctx, "/proc/self/exe")
		cmd.Args = []string{guardianName, r.opts.Dir, r.boot, r.cgroups.path, r.links}
		cmd.Env = []string{guardianVar + "=" + r.opts.NodeID, "GOMAXPROCS=1"}
		cmd.Dir = "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		// cmd keeps the pipe open until Wait returns.
		if _, err := cmd.StdinPipe(); err != nil {
			return nil, err
		}
		return cmd, cmd.Start()
	}
	cmd, err := launch()
	if err != nil {
		cancel()
		return nil, fmt.Errorf("start the guardian process: %w", err)
	}
	return background(cancel, func() {
		for {
			if err == nil {
				err = cmd.Wait()
			}
			if wait.Sleep(ctx, 250*time.Millisecond) != nil {
				return
			}
			r.opts.Log.Warn("the guardian process ended; starting another", "error", err)
			cmd, err = launch()
		}
	}), nil
}

// guardianMain is the guardian process's main function.
func guardianMain() int {
	node := os.Getenv(guardianVar)
	if len(os.Args) != 5 || !validID.MatchString(node) {
		return 2
	}
	dir, boot, cgroup, links := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return 1
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var err error
	if isSubtreeOf(node, cgroup) {
		err = destroyCgroup(ctx, cgroup)
	} else {
		err = recordsIn(dir, boot).killAll(ctx, node)
	}
	if errors.Join(err, os.RemoveAll(links)) != nil {
		return 1
	}
	return 0
}

// killOldGuardians kills the guardians of earlier daemons, which would mistake
// the new daemon's trees for their own daemon's. The caller takes over their work.
func killOldGuardians(ctx context.Context, nodeID string) error {
	all, err := listProcs()
	if err != nil {
		return err
	}
	for _, p := range all {
		if p.variable(guardianVar) != nodeID {
			continue
		}
		if err := p.signal(syscall.SIGKILL); err != nil {
			return fmt.Errorf("kill the guardian of an earlier daemon (pid %d): %w", p.pid, err)
		}
		// With SIGKILL pending the guardian runs no more code, even if it is slow to exit.
		_ = p.awaitExit(ctx)
	}
	return nil
}
