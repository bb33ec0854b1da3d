package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"
)

// cgroup contains a tree in a cgroup v2 folder.
type cgroup struct {
	path string
	fd   int
	id   uint64
}

func makeCgroup(path string) (*cgroup, error) {
	if err := os.Mkdir(path, 0o755); err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	c := &cgroup{path: path, fd: fd}
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	c.id = st.Ino
	if err != nil {
		return nil, errors.Join(err, c.release())
	}
	return c, nil
}

func (c *cgroup) descriptor() int { return c.fd }

func (c *cgroup) adopt(int) error { return nil }

func (c *cgroup) pids() ([]int, error) {
	var pids []int
	err := filepath.WalkDir(c.path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return ignoreMissing(err)
		}
		text, err := os.ReadFile(filepath.Join(path, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(text)) {
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
		return ignoreRemoved(err)
	})
	return pids, err
}

// members lists the pids again after reading them, so that a reused pid cannot
// bring in a process from outside the cgroup.
func (c *cgroup) members() ([]proc, error) {
	pids, err := c.pids()
	if err != nil {
		return nil, err
	}
	procs, err := readProcs(pids)
	if err != nil {
		return nil, err
	}
	pids, err = c.pids()
	return slices.DeleteFunc(procs, func(p proc) bool { return !slices.Contains(pids, p.pid) }), err
}

func (c *cgroup) awaitEmpty(ctx context.Context) error {
	return ignoreRemoved(c.awaitEvent(ctx, "populated 0"))
}

func (c *cgroup) kill(ctx context.Context) error {
	if err := writeControl(c.path, "cgroup.kill", "1"); err != nil {
		return ignoreRemoved(err)
	}
	if err := c.awaitEmpty(ctx); err != nil {
		pids, _ := c.pids()
		const named = 10
		return fmt.Errorf("%d processes, such as pids %v, outlive SIGKILL, as when a disk hangs: %w", len(pids), pids[:min(len(pids), named)], err)
	}
	return nil
}

func (c *cgroup) freeze() error { return writeControl(c.path, "cgroup.freeze", "1") }
func (c *cgroup) thaw() error   { return writeControl(c.path, "cgroup.freeze", "0") }

func (c *cgroup) thawExcept(stopped []proc) error {
	_ = signalAll(stopped, syscall.SIGSTOP) // such a process then only runs sooner
	return c.thaw()
}

func (c *cgroup) awaitFrozen(ctx context.Context) error { return c.awaitEvent(ctx, "frozen 1") }

// awaitEvent waits for a line of cgroup.events. The kernel spaces its
// notifications 10 ms apart, so the file is also read on a short backoff.
func (c *cgroup) awaitEvent(ctx context.Context, line string) error {
	f, err := os.Open(filepath.Join(c.path, "cgroup.events"))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	buf := make([]byte, 256)
	delays := backoff.ExponentialBackOff{InitialInterval: 200 * time.Microsecond, Multiplier: 2, MaxInterval: time.Second}
	for {
		var readErr error
		step, cancel := context.WithTimeout(ctx, delays.NextBackOff())
		err := awaitFile(step, f, func(fd int) bool {
			var n int
			n, readErr = unix.Pread(fd, buf, 0)
			return readErr != nil || bytes.Contains(buf[:n], []byte(line))
		})
		cancel()
		switch {
		case err == nil:
			return readErr
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, context.DeadlineExceeded):
			return err
		}
	}
}

func (c *cgroup) outOfMemory() bool { return c.counter("memory.events", "oom_kill") > 0 }

func (c *cgroup) release() error { return errors.Join(unix.Close(c.fd), removeCgroup(c.path)) }

func (c *cgroup) proof() Proof { return CgroupEmpty }

// destroyCgroup kills and removes a cgroup and those below it, if it exists.
func destroyCgroup(ctx context.Context, path string) error {
	if err := (&cgroup{path: path}).kill(ctx); err != nil {
		return err
	}
	return removeCgroup(path)
}

func removeCgroup(path string) error {
	if ignoreRemoved(unix.Rmdir(path)) == nil {
		return nil
	}
	entries, err := os.ReadDir(path)
	errs := []error{ignoreRemoved(err)}
	for _, entry := range entries {
		if entry.IsDir() {
			errs = append(errs, removeCgroup(filepath.Join(path, entry.Name())))
		}
	}
	return errors.Join(append(errs, ignoreRemoved(os.Remove(path)))...)
}

func writeControl(dir, name, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// ignoreRemoved drops the error of a cgroup that no longer exists. The kernel
// removes only empty cgroups, so no process can be left in it.
func ignoreRemoved(err error) error {
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return ignoreMissing(err)
}
