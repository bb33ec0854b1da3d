package process

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/paging"
	"torpor/internal/machine/wait"
)

const (
	// reclaimStep bounds the work that a thaw may have to wait for.
	reclaimStep = 4 << 20
	// A page that is on its way to swap is freed only by a later try, so a few follow after one that gains nothing.
	reclaimTries, reclaimPause = 4, 50 * time.Millisecond
)

// WorkingSet is the pages that a tree had in use when it was paged out.
type WorkingSet []paging.Pages

// WorkingSet returns the pages that a frozen tree has in use. It leaves out the processes that the daemon may not inspect.
func (t *Tree) WorkingSet() (set WorkingSet) {
	pids, _ := t.PIDs()
	for _, pid := range pids {
		if pages, err := paging.Resident(pid); err == nil {
			set = append(set, pages)
		}
	}
	return set
}

// Widest returns, for each process of the set, the most pages that it has there or in one of the others.
func (set WorkingSet) Widest(others []WorkingSet) WorkingSet {
	widest := slices.Clone(set)
	for _, other := range slices.Concat(others...) {
		i := slices.IndexFunc(widest, func(pages paging.Pages) bool { return pages.PID() == other.PID() })
		if i >= 0 && other.Bytes() > widest[i].Bytes() {
			widest[i] = other
		}
	}
	return widest
}

// FetchAhead does nothing for a daemon that is not root.
func (set WorkingSet) FetchAhead() {
	for _, pages := range set {
		_ = pages.FetchAhead() // the process then fetches them itself
	}
}

// PageOut gives a frozen tree's memory to the machine's swap, as far as that has room, or until ctx ends.
func (t *Tree) PageOut(ctx context.Context, set WorkingSet) error {
	if group, limited := t.container.(*cgroup); limited && t.rt.caps.MemoryLimit {
		err := t.reclaim(ctx, group.path)
		// The file needs Linux 5.19.
		if !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	var errs []error
	for _, pages := range set {
		if ctx.Err() == nil {
			errs = append(errs, pages.PageOut())
		}
	}
	return errors.Join(errs...)
}

func (t *Tree) reclaim(ctx context.Context, path string) error {
	if t.spec.Config.Limits.Memory > 0 {
		// A running host gets no swap, which would let it pass its limit. What is there by then may stay.
		_ = writeControl(path, "memory.swap.max", "max") // without the file there is no such limit
		defer func() { _ = writeControl(path, "memory.swap.max", "0") }()
	}
	used := func() int64 { return leastNumber(math.MaxInt64, filepath.Join(path, "memory.current")) }
	for least, tries := used(), 0; tries < reclaimTries && ctx.Err() == nil; {
		err := reclaimOneStep(path)
		if err != nil {
			return err
		}
		const gain = 64 << 10
		if now := used(); now < least-gain {
			least, tries = now, 0
			continue
		}
		tries++
		_ = wait.Sleep(ctx, reclaimPause) // the loop checks ctx
	}
	return nil
}

// reclaimOneStep succeeds also if the kernel frees less than a step. The kernel says that with
// EAGAIN, after which an os.File would wait for ever for the file to become writable.
func reclaimOneStep(path string) error {
	fd, err := unix.Open(filepath.Join(path, "memory.reclaim"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	_, err = unix.Write(fd, []byte(strconv.Itoa(reclaimStep)))
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}
