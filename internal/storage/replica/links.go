package replica

import (
	"io/fs"
	"slices"

	"github.com/zeebo/xxh3"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/sqlitewal"
)

// Hard links. Each name of a file keeps a whole state of its own, so that any of them can be
// removed, or be left out of a round. An attempt reads the file once, and gives the result to
// its other names. A round then saves the names whose states are identical as one file.

// joinLinks makes jobs of the other names of each file that is to be read, since a change raises an event for only one.
func (a *attempt) joinLinks() {
	type fileID struct{ device, inode uint64 }
	found := map[fileID][]*job{}
	for _, job := range a.jobs {
		if job.stat.Nlink > 1 {
			id := fileID{job.stat.Dev, job.stat.Ino}
			found[id] = append(found[id], job)
		}
	}
	for _, jobs := range found {
		if len(jobs) > 1 {
			// What happened under one name proves nothing to the shortcuts of another.
			for _, job := range jobs {
				job.why |= written | closed
			}
		}
		a.chooseReader(append(jobs, a.addOtherNames(jobs[0])...))
	}
}

func (a *attempt) addOtherNames(found *job) (added []*job) {
	for _, name := range a.r.names[found.stat.Ino] {
		if a.jobs[name] != nil {
			continue
		}
		stat, err := a.r.lstat(name)
		if err != nil || stat.Ino != found.stat.Ino || stat.Dev != found.stat.Dev {
			continue
		}
		a.jobs[name] = &job{name: name, why: written | closed, stat: found.stat, seen: found.seen}
		added = append(added, a.jobs[name])
		// If the attempt fails, the next may find the first name up to date.
		a.work.mark(name, stamped)
	}
	return added
}

// hasUnsavedName reports whether a file has a hard link outside what is saved. A write through that raises no event.
func (a *attempt) hasUnsavedName(job *job) bool {
	return int(job.stat.Nlink) > len(a.r.names[job.stat.Ino])
}

// chooseReader has one of a file's jobs read it for the others. That is the name with a WAL, if any,
// for only it has all the commits. A name that SQLite's rules or a pattern treat apart is read by itself.
func (a *attempt) chooseReader(jobs []*job) {
	var withWAL, plain []*job
	for _, job := range jobs {
		base, suffix := a.r.sidecarOf(job.name)
		f := a.r.files[job.name]
		switch {
		case matchesAny(a.r.patterns.untouched, job.name):
		case suffix != "" && (a.r.files[base] != nil || a.jobs[base] != nil):
		case f != nil && f.folded(), a.r.regularStamp(job.name+sqlitewal.WALSuffix) != disk.Stamp{}:
			withWAL = append(withWAL, job)
		case a.r.followed[job.name] != nil:
			// As the reader, it keeps its follower.
			plain = slices.Insert(plain, 0, job)
		default:
			plain = append(plain, job)
		}
	}
	if len(plain) == 0 {
		return
	}
	reader := plain[0]
	if len(withWAL) > 0 {
		reader = withWAL[0]
	}
	for _, job := range plain {
		if job != reader {
			reader.links = append(reader.links, job)
			job.isLink = true
		}
	}
}

// readLinks follows the reading of a file, and brings its other names up to date.
func (a *attempt) readLinks(reader *job, scanned bool) error {
	if a.postponed[reader.name] {
		return nil // its next job brings them along
	}
	for _, job := range reader.links {
		var err error
		if reader.read {
			err = a.takeFrom(reader, job.name)
		} else {
			err = a.readJob(job, scanned)
		}
		if err := a.reportTrouble(job.name, problem{}, err); err != nil {
			return err
		}
	}
	return nil
}

// takeFrom gives a name what has just been read under another.
func (a *attempt) takeFrom(reader *job, name string) error {
	r := a.r
	from := r.files[reader.name]
	if err := r.roomForXattrs(name, from.xattrs); err != nil {
		return err
	}
	f := r.fileFor(name, from.stamp.Inode)
	r.unfollow(name)
	if f.size != from.size || f.blocksSum() != from.blocksSum() {
		f.patch = from.patch.clone()
	}
	f.size, f.blocks = from.size, from.blocks.Clone()
	f.mapped, f.appended = from.mapped, nil
	next := from.attributes
	next.owner = r.ownerOf(name, &reader.stat)
	next.wal, next.hasCommits = disk.Stamp{}, false
	a.install(name, f, next, reader.hasWriter, reader.racy)
	return nil
}

// identity is the same for the names of one file that were read at one moment.
// An inode's number alone would not do: it may be an outdated name's, and in use again.
type identity struct {
	device    uint64
	stamp     disk.Stamp
	mode      fs.FileMode
	xattrs    xattr.Set
	size      int64
	blocksSum uint64
}

func (f *file) identity() identity {
	return identity{device: f.device, stamp: f.stamp, mode: f.mode, xattrs: f.xattrs, size: f.size, blocksSum: f.blocksSum()}
}

// blocksSum does not load the hashes, since a load that fails must be followed by a read.
func (f *file) blocksSum() uint64 {
	if f.blocks == nil {
		return f.stored.sum
	}
	return xxh3.Hash(f.blocks.Append(nil))
}

// relink decides which names are links, for each file of which the draft changes or removes a name.
// The first name in order has the content, and those with its identity are links to it.
func (r *Replica) relink() {
	inodes := map[uint64]bool{}
	for name := range r.draft.before {
		if f := r.files[name]; f.isRegular() && len(r.names[f.stamp.Inode]) > 1 {
			inodes[f.stamp.Inode] = true
		}
	}
	for inode := range r.draft.moved {
		inodes[inode] = true
	}
	for inode := range inodes {
		first := map[identity]string{}
		for _, name := range slices.Sorted(slices.Values(r.names[inode])) {
			id := r.files[name].identity()
			r.setLink(name, first[id])
			if first[id] == "" {
				first[id] = name
			}
		}
	}
}

func (r *Replica) setLink(name, link string) {
	f := r.files[name]
	if f.link == link {
		return
	}
	r.edit(name)
	r.stateStale = true
	before := f.bytes()
	r.mu.Lock()
	defer r.mu.Unlock()
	f.link = link
	r.bytes.Add(f.bytes() - before)
}

// keptLink reports whether a name that was saved as a link still is one, as far as that can be seen.
func (r *Replica) keptLink(f *file, now disk.Stamp) bool {
	if f.link == "" {
		return true
	}
	first := r.regularStamp(f.link)
	return first == disk.Stamp{} || first.Inode == now.Inode
}
