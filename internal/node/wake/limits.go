package wake

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/wait"
)

const (
	// checkEvery is the pause between two measurements of a host that has a limit.
	checkEvery = 500 * time.Millisecond
	// checkShare keeps each kind of measuring to a small part of one core, however many hosts there are.
	checkShare = 20
)

// pacer lets one host at a time be measured, and rests after each.
type pacer chan struct{}

// checkDisk keeps a host that was stopped for its use of the disk from waking before that is mended.
func (r *Run) checkDisk(ctx context.Context) error {
	if !r.spec.AfterDiskFull {
		return nil
	}
	if err := r.manager.RoomToWake(r.name); err != nil {
		return err
	}
	if over := r.overDisk(ctx); over != "" {
		return failure(lifecycle.DiskFull, "the app is not started because %s; raise the limit, or remove files with: torpor exec %s -- COMMAND", over, r.name)
	}
	return nil
}

// watchLimits enforces by measuring what the kernel does not, and reports what it does, until the run stops.
func (r *Run) watchLimits() {
	go r.watchStrain()
	if r.config.Limits.Disk > 0 {
		go r.enforce(r.diskPacer, lifecycle.DiskFull, r.overDisk)
	}
	if r.config.Limits.Memory > 0 && !r.runtime.Capabilities().MemoryLimit {
		go r.enforce(r.memoryPacer, lifecycle.OutOfMemory, r.overMemory)
	}
}

// enforce aborts the run once over says which limit it exceeds.
func (r *Run) enforce(turn pacer, reason lifecycle.Reason, over func(context.Context) string) {
	var measured uint64
	for wait.Sleep(r.alive, checkEvery) == nil && r.aborted.Err() == nil {
		freezes := r.freezes.Load()
		if freezes%2 == 1 && freezes == measured {
			continue // the host has stayed frozen
		}
		measured = freezes
		select {
		case turn <- struct{}{}:
		case <-r.alive.Done():
			return
		}
		began := time.Now()
		excess := over(r.alive)
		time.AfterFunc(checkShare*time.Since(began), func() { <-turn })
		if excess != "" {
			r.Abort(reason, "the app was killed because "+excess)
		}
	}
}

func (r *Run) overDisk(ctx context.Context) string {
	limit := r.config.Limits.Disk
	if limit == 0 {
		return ""
	}
	return describeExcess("its files take", r.data.DiskUsed(ctx), "disk", limit)
}

func (r *Run) overMemory(context.Context) string {
	limit := r.config.Limits.Memory
	if r.tree.Memory() <= limit {
		return ""
	}
	return describeExcess("it uses", r.tree.ProportionalMemory(), "memory", limit)
}

func describeExcess(subject string, used int64, key string, limit int64) string {
	if used <= limit {
		return ""
	}
	return fmt.Sprintf("%s %s, which is over [limits] %s (%s)", subject, humanize.IBytes(uint64(used)), key, humanize.IBytes(uint64(limit)))
}
