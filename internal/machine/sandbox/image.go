package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/vfork"
)

// Image is a container image as the root of a view.
//
// On the disk, the image and the host's folders have the owners that the app sees. Their mounts shift
// those to the sandbox's range of ids, so no file is ever changed for a wake.
type Image struct {
	// Root has the image's files. Work is a folder of the host's, for what it writes over them.
	Root, Work string
	Hostname   string
	// Writable leaves the whole root writable until the stop.
	Writable bool
	// Folders are made where the image lacks them.
	Folders []Folder
}

// Folder is a folder as the app sees it.
type Folder struct {
	Path     string
	Mode     int
	UID, GID int
}

var (
	devices     = []string{"null", "zero", "full", "random", "urandom", "tty"}
	deviceLinks = map[string]string{"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
	// masked tells of the machine, even to a user who is nobody there.
	masked = []string{"/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/sched_debug", "/proc/interrupts"}
)

func (a *assembly) assembleImage(mounts []Mount) error {
	image := a.view.Image
	if err := a.prepareWork(); err != nil {
		return err
	}
	a.base, a.root = image.Root, filepath.Join(image.Work, "root")
	a.Call("clear the umask", unix.SYS_UMASK, vfork.Int(0))
	a.Call("set the hostname", unix.SYS_SETHOSTNAME, vfork.Text(image.Hostname), vfork.Int(len(image.Hostname)))
	// Relative paths spare the options any quoting. With "volatile", the unmount does not flush the whole disk.
	a.Call("enter the host's folder", unix.SYS_CHDIR, vfork.Text(image.Work))
	a.attach("mount the image", a.cloneSource(Mount{Source: image.Root}), "lower")
	mount(a.Script, "mount an overlay on the image", "image", "root", "overlay", plain, "lowerdir=lower,upperdir=upper,workdir=work,volatile")
	for _, folder := range image.Folders {
		if err := a.addFolder(folder); err != nil {
			return err
		}
	}
	if err := a.mountKernelFolders(); err != nil {
		return err
	}
	if err := a.attachAll(mounts, a.cloneSources(mounts)); err != nil {
		return err
	}
	a.lockEmptyFolders()
	if !image.Writable {
		makeReadOnly(a.Script, "make the image read-only", a.root, 0)
	}
	a.pivot(a.root)
	return nil
}

func (a *assembly) prepareWork() error {
	work := a.view.Image.Work
	if err := disk.RemoveAll(work); err != nil {
		return err
	}
	for _, name := range []string{"", "lower", "upper", "work", "root"} {
		if err := os.Mkdir(filepath.Join(work, name), 0o700); err != nil {
			return err
		}
	}
	// The overlay's root has the mode and the owner of this one.
	upper := filepath.Join(work, "upper")
	return errors.Join(os.Chmod(upper, 0o755), os.Chown(upper, a.ids.first, a.ids.first))
}

func (a *assembly) addFolder(folder Folder) error {
	if _, err := os.Lstat(a.base + folder.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := a.makePlace(folder.Path, false); err != nil {
		return err
	}
	what, at := "make "+folder.Path, vfork.Text(a.root+folder.Path)
	a.Call(what, unix.SYS_FCHOWNAT, vfork.Here, at, vfork.Int(a.ids.first+folder.UID), vfork.Int(a.ids.first+folder.GID), vfork.Int(unix.AT_SYMLINK_NOFOLLOW))
	a.Call(what, unix.SYS_FCHMODAT, vfork.Here, at, vfork.Int(folder.Mode))
	return nil
}

func (a *assembly) mountKernelFolders() error {
	for _, target := range []string{"/proc", "/sys", "/dev"} {
		if info, err := os.Lstat(a.base + target); err == nil && !info.IsDir() {
			return errors.New("the image's " + target + " is not a folder")
		}
		if err := a.makePlace(target, false); err != nil {
			return err
		}
	}
	a.attach("mount /proc", a.clone("mount /proc", "/proc"), a.root+"/proc")
	for _, file := range masked {
		mount(a.Script, "", os.DevNull, a.root+file, "", unix.MS_BIND, "")
	}
	mount(a.Script, "mount /sys", "sysfs", a.root+"/sys", "sysfs", plain|unix.MS_NOEXEC|unix.MS_RDONLY, "")
	mount(a.Script, "", "torpor", a.root+"/sys/firmware", "tmpfs", plain|unix.MS_RDONLY, "")

	dev := a.root + "/dev"
	a.mountEmpty("/dev", dev)
	for _, name := range devices {
		a.create("/dev", "/dev/"+name, true)
		mount(a.Script, "mount /dev/"+name, "/dev/"+name, dev+"/"+name, "", unix.MS_BIND, "")
	}
	for name, target := range deviceLinks {
		a.Call("make /dev/"+name, unix.SYS_SYMLINKAT, vfork.Text(target), vfork.Here, vfork.Text(dev+"/"+name))
	}
	a.create("/dev", "/dev/pts", false)
	mountTerminals(a.Script, a.root)
	a.create("/dev", "/dev/shm", false)
	a.mountSharedMemory()
	return nil
}
