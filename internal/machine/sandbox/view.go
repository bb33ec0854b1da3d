package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

// View is the files that a host sees: the machine's or an image's, read-only, with some places replaced.
type View struct {
	Mounts []Mount
	// SharedMemory is the size of /dev/shm.
	SharedMemory int64
	// UID and GID own the folders that are made on the disk to mount something on.
	UID, GID int
	// Image is nil for a host that sees the machine's files.
	Image *Image
}

// Mount puts something at a place.
type Mount struct {
	// Target is a clean absolute path with no symlink in it.
	Target string
	// Source is a file or a folder on the machine. With none, the place is an empty folder.
	Source   string
	Writable bool
	// Content is what the place has in an image. It is set, in place of Source, for a place that is writable until the stop.
	Content bool
	// Link is set, in place of Source, for a symlink in an empty folder.
	Link string
	// WithoutLog is set, in place of Source, for a folder that keeps the entries that it has now, but for this log and its copies.
	WithoutLog string
}

const plain = unix.MS_NOSUID | unix.MS_NODEV

// mount may be called once.
func (b *Sandbox) mount(view View) (err error) {
	mounts := slices.Clone(view.Mounts)
	// A folder comes before what is mounted in it.
	slices.SortStableFunc(mounts, func(x, y Mount) int { return cmp.Compare(x.Target, y.Target) })
	a := &assembly{Script: vfork.New(sharing), view: view, base: "/", readOnly: b.factory.can.NoReadOnly == nil, opened: map[string]bool{}}
	if view.Image != nil {
		b.ids, err = b.factory.ranges.take()
		if err != nil {
			return err
		}
		a.ids = b.ids
		b.join(a.Script, "net", "uts", "mnt")
		err = a.assembleImage(mounts)
	} else {
		b.join(a.Script, "mnt")
		err = a.assembleMachine(mounts)
	}
	if err == nil {
		err = a.Run()
	}
	if err != nil {
		return fmt.Errorf("mount the host's folders: %w", err)
	}
	return b.checkSources(mounts)
}

// checkSources makes sure that the host writes to the very folders that the daemon saves.
// The paths could lead elsewhere in the sandbox, if the machine has mounted something that did not reach it.
func (b *Sandbox) checkSources(mounts []Mount) error {
	for _, m := range mounts {
		if !m.Writable || m.Source == "" {
			continue
		}
		ours, err := os.Stat(m.Source)
		if err != nil {
			return err
		}
		if theirs, err := os.Stat(b.Root() + m.Target); err != nil || !os.SameFile(ours, theirs) {
			return fmt.Errorf("the host's %s is not the folder %s", m.Target, m.Source)
		}
	}
	return nil
}

func (a *assembly) assembleMachine(mounts []Mount) error {
	a.Call("clear the umask", unix.SYS_UMASK, vfork.Int(0))
	// The sources are taken first, while they are writable and nothing covers them.
	trees := a.cloneSources(mounts)
	if a.readOnly {
		makeReadOnly(a.Script, "make the machine's files read-only", "/", unix.AT_RECURSIVE)
		for _, own := range []string{"/proc", Terminals} {
			setAttributes(a.Script, "leave "+own+" writable", vfork.Here, own, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
		}
	}
	if err := a.makePlace("/dev/shm", false); err != nil {
		return err
	}
	a.mountSharedMemory()
	if err := a.attachAll(mounts, trees); err != nil {
		return err
	}
	a.lockEmptyFolders()
	return nil
}

// Terminals is the folder of pseudo-terminals. A sandbox has its own, and sees no others.
const Terminals = "/dev/pts"

// maxTerminals keeps one host from using up the kernel's pool, which all hosts share.
const maxTerminals = "64"

func mountTerminals(s *vfork.Script, root string) {
	mount(s, "mount "+Terminals, "devpts", root+Terminals, "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=0666,mode=0620,max="+maxTerminals)
}

func (a *assembly) mountSharedMemory() {
	mount(a.Script, "mount /dev/shm", "shm", a.root+"/dev/shm", "tmpfs", plain, fmt.Sprintf("mode=1777,size=%d", a.view.SharedMemory))
	a.placed = append(a.placed, Mount{Target: "/dev/shm"})
}
