package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/vfork"
)

// assembly writes the script that mounts a view. It decides from the machine's files, before the script runs.
type assembly struct {
	*vfork.Script
	view View
	// base is the machine's folder that has the content of the view's root, and root where the script finds that view.
	base, root string
	readOnly   bool
	ids        *idRange
	placed     []Mount
	// opened has the read-only folders that take new entries now.
	opened map[string]bool
	// empty lists the folders in memory that become read-only at the end.
	empty []string
}

func mount(s *vfork.Script, what, source, target, kind string, flags int, options string) {
	s.Call(what, unix.SYS_MOUNT, vfork.Text(source), vfork.Text(target), vfork.Text(kind), vfork.Int(flags), vfork.Text(options))
}

func setAttributes(s *vfork.Script, what string, at vfork.Arg, path string, flags int, attributes *unix.MountAttr) {
	s.Call(what, unix.SYS_MOUNT_SETATTR, at, vfork.Text(path), vfork.Int(flags), vfork.Pointer(attributes), vfork.Int(int(unsafe.Sizeof(*attributes))))
}

// makeReadOnly waits for the mount's writers. A file that an earlier script wrote to stays open
// until the exec of any process that the daemon forked meanwhile.
func makeReadOnly(s *vfork.Script, what, path string, flags int) {
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	s.Insist(what, unix.SYS_MOUNT_SETATTR, vfork.Here, vfork.Text(path), vfork.Int(flags), vfork.Pointer(attributes), vfork.Int(int(unsafe.Sizeof(*attributes))))
}

// clone returns a mount of source, and of the mounts below it, that is not yet anywhere.
func (a *assembly) clone(what, source string) vfork.Arg {
	return a.Open(what, unix.SYS_OPEN_TREE, vfork.Here, vfork.Text(source), vfork.Int(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE))
}

func (a *assembly) attach(what string, tree vfork.Arg, at string) {
	a.Call(what, unix.SYS_MOVE_MOUNT, tree, vfork.Text(""), vfork.Here, vfork.Text(at), vfork.Int(unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func (a *assembly) cloneSource(m Mount) vfork.Arg {
	what := "mount " + m.Source
	tree := a.clone(what, m.Source)
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if !m.Writable {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if a.ids != nil {
		attributes.Attr_set |= unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_NODEV
		attributes.Userns_fd = uint64(a.ids.namespace.Fd())
	}
	if a.readOnly && (a.ids != nil || !m.Writable) {
		setAttributes(a.Script, what, tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes)
	}
	return tree
}

func (a *assembly) cloneSources(mounts []Mount) []vfork.Arg {
	trees := make([]vfork.Arg, len(mounts))
	for i, m := range mounts {
		if m.Source != "" {
			trees[i] = a.cloneSource(m)
		}
	}
	return trees
}

func (a *assembly) attachAll(mounts []Mount, trees []vfork.Arg) error {
	for i, m := range mounts {
		if m.Link != "" {
			a.create(a.enclosing(m.Target).Target, path.Dir(m.Target), false)
			a.Call("link "+m.Target, unix.SYS_SYMLINKAT, vfork.Text(m.Link), vfork.Here, vfork.Text(a.root+m.Target))
			continue
		}
		if m.WithoutLog != "" {
			if err := a.reopen(m.Target, m.Target, copiesOfLog(m.WithoutLog)); err != nil {
				return fmt.Errorf("%s: %w", m.Target, err)
			}
			continue
		}
		isFile := false
		if m.Source != "" {
			info, err := os.Stat(m.Source)
			if err != nil {
				return err
			}
			isFile = !info.IsDir()
		}
		if err := a.makePlace(m.Target, isFile); err != nil {
			return fmt.Errorf("%s: %w", m.Target, err)
		}
		switch what, at := "mount "+m.Target, a.root+m.Target; {
		case m.Content:
			// As a mount of its own, the place stays writable when the root does not.
			mount(a.Script, what, at, at, "", unix.MS_BIND, "")
			continue
		case m.Source == "":
			a.mountEmpty(m.Target, at)
		default:
			a.attach(what, trees[i], at)
		}
		a.placed = append(a.placed, m)
	}
	return nil
}

func (a *assembly) mountEmpty(target, at string) {
	mount(a.Script, "cover "+target, "torpor", at, "tmpfs", plain, "mode=0755,size=64k")
	a.empty = append(a.empty, target)
}

func (a *assembly) lockEmptyFolders() {
	for _, target := range a.empty {
		a.Insist("make "+target+" read-only", unix.SYS_MOUNT,
			vfork.Text(""), vfork.Text(a.root+target), vfork.Text(""), vfork.Int(unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|plain), vfork.Text(""))
	}
}

// enclosing returns the innermost mount so far that has target in it.
func (a *assembly) enclosing(target string) Mount {
	for _, m := range slices.Backward(a.placed) {
		if config.Within(target, m.Target) {
			return m
		}
	}
	return Mount{Target: "/", Source: a.base, Content: a.ids != nil}
}

// makePlace sees to it that there is a file or a folder at target to mount on.
func (a *assembly) makePlace(target string, isFile bool) error {
	in := a.enclosing(target)
	if in.Source == "" {
		a.create(in.Target, target, isFile)
		return nil
	}
	onDisk := func(place string) string { return path.Join(in.Source, strings.TrimPrefix(place, in.Target)) }
	if in.Writable {
		return a.makeOnDisk(in.Source, strings.TrimPrefix(target, in.Target), isFile)
	}
	existing := target
	_, err := os.Lstat(onDisk(existing))
	for errors.Is(err, fs.ErrNotExist) && existing != in.Target {
		existing = path.Dir(existing)
		_, err = os.Lstat(onDisk(existing))
	}
	if err != nil || existing == target {
		return err
	}
	if !in.Content && !a.opened[existing] {
		err = a.reopen(existing, onDisk(existing), nil)
	}
	a.create(existing, target, isFile)
	return err
}

func (a *assembly) makeOnDisk(top, below string, isFile bool) error {
	if !isFile {
		return MakeFolders(top, below, a.view.UID, a.view.GID)
	}
	if err := MakeFolders(top, path.Dir(below), a.view.UID, a.view.GID); err != nil {
		return err
	}
	err := unix.Mknod(top+below, unix.S_IFREG|0o644, 0)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return errors.Join(err, os.Lchown(top+below, a.view.UID, a.view.GID))
}

// create makes what lies between an existing folder and target. A call that fails has found its work done, or the mount will fail too.
func (a *assembly) create(existing, target string, isFile bool) {
	if target == existing {
		return
	}
	a.create(existing, path.Dir(target), false)
	if isFile {
		a.Try(unix.SYS_MKNODAT, vfork.Here, vfork.Text(a.root+target), vfork.Int(unix.S_IFREG|0o644))
	} else {
		a.Try(unix.SYS_MKDIRAT, vfork.Here, vfork.Text(a.root+target), vfork.Int(0o755))
	}
}

// reopen replaces a read-only folder by one in memory that has the same entries, each as a mount, and can take more.
// It leaves out the paths in omitted.
func (a *assembly) reopen(target, onDisk string, omitted []string) error {
	a.opened[target] = true
	entries, err := a.visibleEntries(onDisk)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return slices.Contains(omitted, path.Join(onDisk, entry.Name())) })
	trees := make([]vfork.Arg, len(entries))
	for i, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			// An entry may have gone since the listing.
			trees[i] = a.clone("", a.root+path.Join(target, entry.Name()))
		}
	}
	at := a.root + target
	if target == "/" {
		// A mount over the root would not be seen, so the new root is made elsewhere.
		at = "/proc"
	}
	a.mountEmpty(target, at)
	for i, entry := range entries {
		name := path.Join(at, entry.Name())
		switch entry.Type() {
		case fs.ModeSymlink:
			link, _ := os.Readlink(path.Join(onDisk, entry.Name())) // the same holds
			a.Try(unix.SYS_SYMLINKAT, vfork.Text(link), vfork.Here, vfork.Text(name))
			continue
		case fs.ModeDir:
			a.Try(unix.SYS_MKDIRAT, vfork.Here, vfork.Text(name), vfork.Int(0o755))
		default:
			a.Try(unix.SYS_MKNODAT, vfork.Here, vfork.Text(name), vfork.Int(unix.S_IFREG|0o644))
		}
		a.attach("", trees[i], name)
		a.Close(trees[i])
	}
	if target == "/" {
		a.pivot(at)
	}
	return nil
}

// visibleEntries returns none of a folder that the host could not have listed. Its replacement is open to all.
func (a *assembly) visibleEntries(onDisk string) ([]fs.DirEntry, error) {
	info, err := os.Stat(onDisk)
	if err != nil || a.view.UID != os.Geteuid() && info.Mode()&0o005 != 0o005 {
		return nil, err
	}
	entries, err := os.ReadDir(onDisk)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return entries, err
}

// pivot makes a mount the root of the whole sandbox, and takes the old root away.
func (a *assembly) pivot(to string) {
	const what = "change the root"
	dot := vfork.Text(".")
	a.Call(what, unix.SYS_CHDIR, vfork.Text(to))
	a.Call(what, unix.SYS_PIVOT_ROOT, dot, dot)
	a.Call(what, unix.SYS_UMOUNT2, dot, vfork.Int(unix.MNT_DETACH))
	a.Call(what, unix.SYS_CHDIR, vfork.Text("/"))
}

// MakeFolders makes the missing folders of a path below top, for an owner. The app may have written
// there, so it refuses a path that leads through anything but folders.
func MakeFolders(top, below string, uid, gid int) error {
	for name := range strings.SplitSeq(below, "/") {
		top = path.Join(top, name)
		info, err := os.Lstat(top)
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.Join(os.Mkdir(top, 0o755), os.Lchown(top, uid, gid))
		} else if err == nil && !info.IsDir() {
			err = fmt.Errorf("the host has something other than a folder at %q", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
