package replica

import (
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
)

// ownerOf returns what is saved as the owner of a path. Where hosts have no users of their own, the disk
// only tells who the daemon is, so each path keeps the owner that it came with.
func (r *Replica) ownerOf(name string, stat *unix.Stat_t) hostdir.SavedOwner {
	if r.opts.Owner == nil {
		return r.keptOwners[name]
	}
	return r.opts.Owner.Saved(stat.Uid, stat.Gid)
}

// Owners returns the saved owners.
func (r *Replica) Owners() hostdir.Owners {
	r.mu.Lock()
	defer r.mu.Unlock()
	owners := hostdir.Owners{}
	for name, f := range r.files {
		if f.owner.Valid {
			owners[name] = f.owner
		}
	}
	return owners
}

// hostUID returns 0 for a host that has no user of its own.
func (r *Replica) hostUID() uint32 {
	if r.opts.Owner == nil {
		return 0
	}
	return uint32(r.opts.Owner.UID)
}

// resumeOwners follows the loading of a state that was written under a hostUID. If the host had another
// user then, or none, the disk has the daemon's ids or outdated ones, and those must not be saved.
func (r *Replica) resumeOwners(leftUID uint32) error {
	if r.opts.Owner == nil {
		r.keptOwners = r.Owners()
		return nil
	}
	if leftUID == r.hostUID() {
		return nil
	}
	r.stateStale = true
	for _, folder := range history.SavedFolders {
		if err := r.giveOwners(folder); err != nil && !vanished(err) {
			return err
		}
	}
	return nil
}

// giveOwners gives a path and all below it their saved owners. It includes what is excluded, which the app must be able to use too.
func (r *Replica) giveOwners(name string) error {
	info, err := r.root.Lstat(name)
	if err != nil {
		return err
	}
	if err := r.giveOwner(name, info); err != nil || !info.IsDir() {
		return err
	}
	dir, err := r.root.Open(name)
	if err != nil {
		return err
	}
	children, err := dir.Readdirnames(-1)
	_ = dir.Close() // it was only read
	for i := 0; err == nil && i < len(children); i++ {
		err = r.giveOwners(path.Join(name, children[i]))
	}
	return err
}

func (r *Replica) giveOwner(name string, info os.FileInfo) error {
	want := *r.opts.Owner
	if f := r.files[name]; f != nil {
		want = f.owner.Or(want)
	}
	stat := info.Sys().(*syscall.Stat_t)
	if want == (hostdir.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}) {
		return nil
	}
	r.noteChanged(name)
	if err := r.root.Lchown(name, want.UID, want.GID); err != nil || info.Mode()&os.ModeSetgid == 0 {
		return err
	}
	// The chown has cleared the setgid bit.
	return r.root.Chmod(name, info.Mode()&^os.ModeSetuid)
}
