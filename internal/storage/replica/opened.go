package replica

import (
	"torpor/internal/machine/disk"
	"torpor/internal/machine/inotify"
	"torpor/internal/machine/openfiles"
	"torpor/internal/machine/wait"
)

// crowd is the number of opened files at which those that no process can write to are sorted out at once.
const crowd = 32

// opening is a file that a process may have open for writing, and so may map.
// A write through a mapping raises no event, so the gate compares the file's stamp.
type opening struct {
	// noticed is the stamp whose change has been counted. It is zero until the file has been read.
	noticed disk.Stamp
	// balance is the openings less the closes. Equal events merge, so it is only a hint.
	balance int
	// events counts both, so that one during a scan of the processes shows.
	events int
	// confirmed is set if a scan has found a writer since the last close, and missed if one has found none.
	confirmed, missed bool
}

// opening runs under mu.
func (r *Replica) opening(name string) *opening {
	o := r.opened[name]
	if o == nil {
		o = &opening{}
		if f := r.files[name]; f.isRegular() {
			o.noticed = f.stamp
		}
		r.opened[name] = o
	}
	return o
}

func (r *Replica) noteOpening(ev inotify.Event) {
	if !r.running || ev.Op != inotify.Opened && r.opened[ev.Path] == nil {
		return
	}
	known := len(r.opened)
	o := r.opening(ev.Path)
	o.events++
	o.missed = false
	if ev.Op == inotify.Opened {
		o.balance++
	} else {
		o.balance--
	}
	if ev.Op == inotify.WriterClosed {
		o.confirmed = false
	}
	if len(r.opened) > known && len(r.opened)%crowd == 0 {
		wait.Signal(r.crowded)
	}
	if !o.confirmed {
		wait.Signal(r.changed)
	}
}

// poll counts the changes that raise no event, under mu. With racyToo, a stamp that could not show one counts too.
func (r *Replica) poll(racyToo bool) {
	for name, o := range r.opened {
		r.pollFile(name, o, racyToo)
	}
}

func (r *Replica) pollFile(name string, o *opening, racyToo bool) {
	f := r.files[name]
	if !f.isRegular() || o.noticed == (disk.Stamp{}) {
		return
	}
	// A file that is gone has an event.
	now := r.regularStamp(name)
	if now != (disk.Stamp{}) && now != o.noticed || racyToo && f.racy {
		o.noticed, f.racy = now, false
		r.mark(name, stamped)
	}
}

// forgetClosed stops polling the files that no process can write to. A scan can
// miss a descriptor that is on its way between processes, so the events or a second scan must agree.
func (r *Replica) forgetClosed() {
	r.watcher.Drain()
	r.mu.Lock()
	events, wanted := map[string]int{}, map[uint64]bool{}
	for name, o := range r.opened {
		if !o.confirmed {
			events[name], wanted[o.noticed.Inode] = o.events, true
		}
	}
	r.mu.Unlock()
	if len(events) == 0 {
		return
	}
	open := openfiles.Scan(r.app.PIDs, wanted)
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, seen := range events {
		o := r.opened[name]
		switch {
		case o == nil || o.events != seen:
		case o.noticed == disk.Stamp{}:
			// The file is gone, or its first read is yet to come and will look for writers.
			delete(r.opened, name)
		case open.Use(o.noticed.Inode) != openfiles.Use{} && (!open.Partial || o.balance > 0):
			o.confirmed = true
		case o.balance <= 0 || o.missed:
			r.pollFile(name, o, true)
			delete(r.opened, name)
		default:
			o.missed = true
		}
	}
}

// findOpened makes up for lost events: it polls every file that has a writer now.
func (r *Replica) findOpened() {
	wanted := make(map[uint64]bool, len(r.names))
	for inode := range r.names {
		wanted[inode] = true
	}
	open := openfiles.Scan(r.app.PIDs, wanted)
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, f := range r.files {
		if f.isRegular() && !f.database && open.Use(f.stamp.Inode) != (openfiles.Use{}) {
			r.opening(name).balance++
		}
	}
}
