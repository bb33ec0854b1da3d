package hostdata

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/pressure"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/wait"
)

// errReserve says that a save was refused, or cut short, to protect the reserve.
var errReserve = errors.New("the node's disk has no room for them")

// space takes a disk that cannot be examined for an empty one, so that no host suffers for that.
func (m *Manager) space() pressure.Disk {
	size, free, err := disk.Space(m.cfg.Hosts)
	if err != nil {
		return pressure.Disk{Free: math.MaxInt64 / 2}
	}
	return pressure.NewDisk(size, free, m.cfg.Limits.FreeBytes)
}

func (m *Manager) inodes() pressure.Disk { return m.inodesOf(m.cfg.Hosts) }

func (m *Manager) inodesOf(folder string) pressure.Disk {
	total, free, _ := disk.Inodes(folder) // a disk that cannot be examined has no fixed number
	return pressure.NewInodes(total, free, m.cfg.Limits.FreeBytes)
}

func (m *Manager) spaceAndInodes() []pressure.Disk { return []pressure.Disk{m.space(), m.inodes()} }

// storeFolder returns the folder of the node's store, or "" if it is not one of this machine.
func (m *Manager) storeFolder() string {
	if m.cfg.StoreFolder == nil {
		return ""
	}
	return m.cfg.StoreFolder()
}

// storeSharesDisk reports whether what is saved takes space on the hosts' own disk.
func (m *Manager) storeSharesDisk() bool {
	var hosts, store unix.Stat_t
	return unix.Stat(m.storeFolder(), &store) == nil && unix.Stat(m.cfg.Hosts, &hosts) == nil && hosts.Dev == store.Dev
}

// CanSave says why no host's changes can be saved, if a disk is full.
func (m *Manager) CanSave() error {
	for _, folder := range []string{m.cfg.Hosts, m.storeFolder()} {
		if _, free, err := disk.Space(folder); err == nil && free < pressure.FullBelow {
			return fmt.Errorf("the node cannot save, because the disk of %s is full", folder)
		}
		if m.inodesOf(folder).Free < pressure.FullBelow {
			return fmt.Errorf("the node cannot save, because the disk of %s is out of inodes", folder)
		}
	}
	return nil
}

// RoomToWake refuses the wake of a host that was stopped for filling the disk, until there is room.
func (m *Manager) RoomToWake(host string) error {
	for _, now := range m.spaceAndInodes() {
		if now.Free < now.WakeLevel() {
			return diskFull("the app is not started until the node's disk has %s free, and it has %s; see: torpor logs %s",
				amount(now, now.WakeLevel()), amount(now, now.Free), host)
		}
	}
	return nil
}

// inodesToFetch refuses to give the copy in dir so many files if that would leave too few inodes. An optional copy must leave more.
func (m *Manager) inodesToFetch(ctx context.Context, host, dir string, files int64, optional bool) error {
	now := m.inodes()
	floor := now.Floor(false)
	if optional {
		floor = now.LowLevel()
	}
	needed := files * pressure.InodeWeight
	if now.Free-needed >= floor || !optional && needed <= pressure.FullBelow {
		return nil
	}
	var present disk.Usage
	present.AddTree(ctx, dir)
	needed -= present.Files * pressure.InodeWeight
	switch {
	case now.Free-needed >= floor:
		return nil
	case optional:
		return errNoRoom
	}
	// Evicting sleepers may make room for the next try.
	wait.Signal(m.attention)
	return diskFull("the data of %s does not fit on the node's disk: it needs %s, and %s are free, of which the node keeps %s",
		host, amount(now, needed), amount(now, now.Free), amount(now, floor))
}

// roomForRound is asked before more of a large round goes to the disk. spooled is the round's size so far.
func (d *Data) roomForRound(spooled int64) error {
	if d.purged() {
		return errPurged
	}
	now := d.space()
	needed := now.Floor(d.use.blamed.Load())
	if d.storeSharesDisk() {
		needed += spooled
	}
	if now.Free >= needed {
		return nil
	}
	d.use.refused.Store(true)
	if spooled >= now.Step() && d.answersWait() {
		// The host can give no answer until this round is saved, and the round itself takes the others' room.
		d.stopAsFiller(fmt.Sprintf("the app was killed because its changes, of over %s, do not fit on the node's disk", size(spooled)))
	}
	return errReserve
}

// withinReserve wraps the progress of a fetch, and ends the returned context once the rest cannot fit.
func (m *Manager) withinReserve(ctx context.Context, host string, progress func(done, total int64)) (context.Context, func(done, total int64), func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, func(done, total int64) {
		now := m.space()
		if total > pressure.FullBelow && done < total && now.Free-(total-done) < now.Floor(false) {
			cancel(diskFull("the data of %s does not fit on the node's disk: %s are yet to be fetched, and %s are free, of which the node keeps %s",
				host, size(total-done), size(now.Free), size(now.Floor(false))))
		}
		if progress != nil {
			progress(done, total)
		}
	}, func() { cancel(nil) }
}

// MakeRoom frees what a host's stop or delete needs on a disk that is full.
func (m *Manager) MakeRoom(c *claim.Claim) {
	if c.Leaving() {
		m.dropAside(func(incarnation string) bool { return incarnation == c.Incarnation })
	}
	m.useBallast()
}

func (m *Manager) useBallast() {
	for m.space().Free < pressure.FullBelow/2 {
		if !m.ballast.GiveUp() {
			return
		}
	}
}

// dropAside removes the folders set aside of deleted hosts, if the disk is low.
func (m *Manager) dropAside(deleted func(incarnation string) bool) {
	err := m.removeAside(func(incarnation string, _ time.Time) bool {
		return deleted(incarnation) && (m.space().Low() || m.inodes().Low())
	})
	if err != nil {
		m.cfg.Log.Warn("could not remove a deleted host's folder that was set aside", "error", err)
	}
}

func diskFull(format string, args ...any) error {
	return lifecycle.Failure{Reason: lifecycle.DiskFull, Message: fmt.Sprintf(format, args...)}
}

// amount writes a figure in the unit of a disk.
func amount(of pressure.Disk, figure int64) string {
	if of.Inodes {
		return humanize.Comma(max(figure, 0)/pressure.InodeWeight) + " inodes"
	}
	return size(figure)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
