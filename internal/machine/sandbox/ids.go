package sandbox

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/vfork"
)

// The ranges lie above every id that a machine's users or hosts have. No saved file ever has one of their ids.
const (
	firstRangeID = 1 << 31
	maxRanges    = 1<<15 - 1
)

// idRanges hands each running host of an image a range of ids.
type idRanges struct {
	mu    sync.Mutex
	taken map[int]bool
}

// idRange is the machine's ids that stand for an image's.
type idRange struct {
	from      *idRanges
	first     int
	namespace *os.File
}

func (r *idRanges) take() (*idRange, error) {
	ids := r.reserve()
	if ids == nil {
		return nil, fmt.Errorf("%d hosts of images are running, which is all that there are ids for", maxRanges)
	}
	mapping := fmt.Appendf(nil, "0 %d %d", ids.first, config.ImageIDs)
	err := vfork.New(vfork.Process{Flags: unix.CLONE_FILES | unix.CLONE_NEWUSER}).RunAndInspect(func(pid int) (err error) {
		dir := fmt.Sprintf("/proc/%d/", pid)
		ids.namespace, err = os.Open(dir + "ns/user")
		return errors.Join(err, os.WriteFile(dir+"uid_map", mapping, 0), os.WriteFile(dir+"gid_map", mapping, 0))
	})
	if err != nil {
		ids.release()
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	return ids, nil
}

func (r *idRanges) reserve() *idRange {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken == nil {
		r.taken = map[int]bool{}
	}
	for i := range maxRanges {
		if first := firstRangeID + i*config.ImageIDs; !r.taken[first] {
			r.taken[first] = true
			return &idRange{from: r, first: first}
		}
	}
	return nil
}

func (ids *idRange) release() {
	if ids == nil {
		return
	}
	_ = ids.namespace.Close() // it was only read
	ids.from.mu.Lock()
	defer ids.from.mu.Unlock()
	delete(ids.from.taken, ids.first)
}

// MachineID returns the id that a user or a group of the sandbox has on the machine.
func (b *Sandbox) MachineID(id int) int {
	if b.ids == nil {
		return id
	}
	return b.ids.first + id
}
