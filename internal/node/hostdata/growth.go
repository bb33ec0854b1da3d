package hostdata

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/pressure"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/wait"
)

// recent is how lately a file must have changed to count as growth since the wake. What a host added long ago is not what fills the disk now.
const recent = 10 * time.Minute

// Writer is a run whose processes write to a host's folders.
type Writer interface {
	PIDs() ([]int, error)
	// Abort kills the processes, and does not block.
	Abort(reason lifecycle.Reason, message string)
}

// diskUse is how a host uses the node's disk during one wake. Any goroutine may use it.
type diskUse struct {
	// blamed is set once the host is stopped for that use, and refused once a round was denied room.
	blamed, refused atomic.Bool
	// sent counts the bytes of the host's rounds.
	sent atomic.Int64
	// from is what growth is counted from. It is nil until the folders are ready for the app.
	from atomic.Pointer[measurement]

	mu      sync.Mutex
	writers map[Writer]bool
}

// measurement is a host and its disk at one moment.
type measurement struct {
	at               time.Time
	used, free, sent int64
	// files is a count, and freeInodes is weighted as in pressure.Disk.
	files, freeInodes int64
	// surveyed is set if a search for the host that fills the disk took the measurement, and not if the wake did.
	surveyed bool
}

// AddWriter names a run that is to be aborted if the host fills the disk.
func (d *Data) AddWriter(w Writer) {
	d.use.mu.Lock()
	defer d.use.mu.Unlock()
	if d.use.writers == nil {
		d.use.writers = map[Writer]bool{}
	}
	d.use.writers[w] = true
}

// RemoveWriter undoes AddWriter for a run that ends before the data's use does.
func (d *Data) RemoveWriter(w Writer) {
	d.use.mu.Lock()
	defer d.use.mu.Unlock()
	delete(d.use.writers, w)
}

func (d *Data) writers() []Writer {
	d.use.mu.Lock()
	defer d.use.mu.Unlock()
	return slices.Collect(maps.Keys(d.use.writers))
}

// countGrowth begins to count from folders that take so many bytes, in so many files.
func (d *Data) countGrowth(used, files int64) {
	from := &measurement{at: time.Now(), used: used, free: d.space().Free, files: files, freeInodes: d.inodes().Free}
	d.use.from.Store(from)
	if len(d.config.Data.Exclude) > 0 {
		// Excluded files from earlier wakes are no growth, and only a walk finds their size. The wake does not wait for it.
		d.mu.Lock()
		d.background(func() {
			usage, walked := d.usage(d.ctx, disk.Usage{}), *from
			walked.used, walked.files = usage.Bytes, usage.Files
			d.use.from.CompareAndSwap(from, &walked)
		})
		d.mu.Unlock()
	}
	wait.Signal(d.woken)
}

// DiskUsed measures the host's saved folders with what they exclude, its temporary folders, and the deleted files that it keeps open.
func (d *Data) DiskUsed(ctx context.Context) int64 { return d.usage(ctx, disk.Usage{}).Bytes }

func (d *Data) usage(ctx context.Context, usage disk.Usage) disk.Usage {
	for _, folder := range []string{d.dir.Data(), d.dir.Home(), d.dir.Paths(), d.dir.Scratch(), d.dir.SpareScratch()} {
		usage.AddTree(ctx, folder)
	}
	for _, w := range d.writers() {
		pids, _ := w.PIDs() // processes that are gone keep nothing open
		usage.AddDeleted(string(d.dir), pids)
	}
	return usage
}

// growth measures the host in bytes or in inodes, as now is. It also returns the measurement to count from next time.
func (d *Data) growth(ctx context.Context, now pressure.Disk) (pressure.Growth, *measurement) {
	from, began := d.use.from.Load(), time.Now()
	// The kernel's file times lag behind the clock.
	span := began.Sub(from.at) + time.Second
	if !from.surveyed {
		span = min(span, recent)
	}
	next := &measurement{at: began, free: d.space().Free, freeInodes: d.inodes().Free, surveyed: true}
	newInodes := func(u *disk.Usage) int64 { return min(u.Files-from.files, u.ChangedFiles) * pressure.InodeWeight }
	enough := func(u *disk.Usage) bool { return now.Inodes && newInodes(u) >= now.Excessive() }
	usage := d.usage(ctx, disk.Usage{Since: began.Add(-span), Enough: enough})
	next.used, next.files, next.sent = usage.Bytes, usage.Files, d.use.sent.Load()
	if enough(&usage) {
		// A walk that ended early is nothing to count from.
		next = from
	}
	if now.Inodes {
		return pressure.Growth{Grown: newInodes(&usage), Lost: from.freeInodes - now.Free}, next
	}
	grown := min(usage.Bytes-from.used, usage.Changed)
	if from.surveyed && span < recent && d.storeSharesDisk() {
		// A host that keeps rewriting its files grows only in the store.
		grown = max(grown, next.sent-from.sent)
	}
	return pressure.Growth{Grown: grown, Lost: from.free - now.Free}, next
}

// Blame notes that the host is stopping because it is over its own limit on the disk.
func (d *Data) Blame() { d.use.blamed.Store(true) }

// stopAsFiller stops the host for its use of the disk.
func (d *Data) stopAsFiller(message string) {
	if d.use.blamed.Swap(true) {
		return
	}
	d.cfg.Log.Warn("a host is stopped for filling the disk", "host", d.ref.Name)
	for _, w := range d.writers() {
		w.Abort(lifecycle.DiskFull, message)
	}
}

func (d *Data) answersWait() bool { return d.config.Durability != config.Async }
