package process

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/places"
	"torpor/internal/machine/sandbox"
)

const maxUID = math.MaxInt32 // many programs keep a uid in a signed integer

func (r *Runtime) detectIsolation() {
	err := errors.New("they are turned off")
	if !r.opts.NoNamespaces {
		r.sandboxes, err = sandbox.NewFactory()
	}
	if err != nil {
		r.caps.NoImages = fmt.Sprintf("it cannot make namespaces: %v", err)
		r.note("Hosts run without namespaces (%v), so they share the network, /tmp and the list of processes, and [data] paths and scratch are refused.", err)
		if os.Geteuid() == 0 {
			r.note("Without namespaces, hosts run as root.")
		}
		if !r.caps.Cgroups {
			r.note("With neither cgroups nor namespaces, a process that leaves its session and erases its environment may outlive a stop.")
		}
		r.detectLandlock()
		return
	}
	can := r.sandboxes.Capabilities()
	r.caps.Sandboxed, r.caps.PrivateNetwork = true, can.NoNetwork == nil
	if can.NoNetwork != nil {
		r.note("Hosts share the machine's network (%v), so each can reach every other's port and the node's.", can.NoNetwork)
	}
	if can.NoReadOnly != nil {
		r.note("The machine's files are not read-only for hosts (%v), so a host can write wherever any user can.", can.NoReadOnly)
	}
	if can.Rootless {
		r.caps.NoImages = "it does not run as root, which an image's range of user ids needs"
		return
	}
	// Without this folder each wake would have to rebuild /run, which works too.
	_ = os.MkdirAll("/run/torpor", 0o755)
	id := uint32(r.opts.UIDBase)
	if err := trySpawn(&syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}); err != nil {
		r.caps.NoImages = "it cannot switch users"
		r.note("The daemon cannot switch to uid %d (%v; in a user namespace, choose a mapped uid base): hosts run as root, with no capabilities, so each can read the machine's files that root owns.", id, err)
		return
	}
	r.caps.Isolated = true
	if err := errors.Join(can.NoNetwork, can.NoReadOnly); err != nil {
		r.caps.NoImages = err.Error()
	} else if err := r.tryImage(); err != nil {
		r.caps.NoImages = fmt.Sprintf("%v; images need Linux 5.19, and --data on a filesystem with id-mapped mounts, such as ext4, XFS or Btrfs", err)
	}
}

func (r *Runtime) detectLandlock() {
	var probe *sandbox.Landlock
	err := errors.New("it is turned off")
	if !r.opts.NoLandlock {
		probe, err = sandbox.NewLandlock(sandbox.Access{})
	}
	if err != nil {
		r.note("Landlock is missing too (%v), so each host can read and change every other host's data and the node's keys.", err)
		return
	}
	probe.Close()
	r.caps.Landlock = true
	if !sandbox.LandlockGuardsSockets() {
		r.note("This kernel's Landlock does not guard Unix sockets, so hosts reach all those of the daemon's user.")
	}
}

// tryImage mounts an empty image.
func (r *Runtime) tryImage() error {
	dir := filepath.Join(r.opts.Dir, "process", "image")
	root := filepath.Join(dir, "empty")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	box, err := r.sandboxes.Open(sandbox.View{SharedMemory: 1, Image: &sandbox.Image{Root: root, Work: filepath.Join(dir, "work"), Hostname: "probe"}})
	if err == nil {
		box.Close()
	}
	return errors.Join(err, disk.RemoveAll(dir))
}

// trySpawn reports whether a child gets as far as exec with these attributes.
func trySpawn(attr *syscall.SysProcAttr) error {
	_, err := syscall.ForkExec("/dev/null/none", []string{"none"}, &syscall.ProcAttr{Sys: attr})
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// secrets returns the files and folders outside the node's own that no host may read.
func (r *Runtime) secrets() (resolved []string) {
	if r.opts.Secrets == nil {
		return nil
	}
	for _, path := range r.opts.Secrets() {
		path, err := filepath.Abs(path)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		// A setting names the null device to say that there is no such file, and every app needs that device.
		if err == nil && path != os.DevNull {
			resolved = append(resolved, path)
		}
	}
	return resolved
}

// isolate readies the host's folders, and whatever keeps it to them.
func (t *Tree) isolate() (err error) {
	r, cfg := t.rt, t.spec.Config
	switch {
	case cfg.HasImage() && r.caps.NoImages != "":
		return fault.New(fault.Unavailable, "this node cannot run images: %s", r.caps.NoImages)
	case cfg.HasImage() && cfg.Image.Architecture != runtime.GOARCH:
		return fault.New(fault.Unavailable, "the image is for %s, and this node is %s", cfg.Image.Architecture, runtime.GOARCH)
	case !r.caps.Sandboxed && len(cfg.Data.Paths)+len(cfg.Data.Scratch) > 0:
		return fault.New(fault.Unavailable, "[data] paths and scratch need namespaces, which this node cannot make; its log says why")
	}
	if err := errors.Join(t.spec.Prepare(), t.ensureBusyFile()); err != nil {
		return err
	}
	if !r.caps.Sandboxed {
		return t.isolateWithoutNamespaces()
	}
	node := places.Node{
		Dir: r.opts.Dir, Secrets: r.secrets(), Private: r.private(), Rootless: r.sandboxes.Capabilities().Rootless, SharedMemory: r.sharedMemory(cfg.Limits),
	}
	var view sandbox.View
	view, t.paths, err = t.spec.View(node)
	if err == nil {
		t.box, err = r.sandboxes.Open(view)
	}
	return err
}

// sharedMemory returns the size of a host's /dev/shm.
func (r *Runtime) sharedMemory(limits config.Limits) int64 {
	if limits.Memory > 0 {
		return limits.Memory
	}
	return r.memory / 4
}

func (t *Tree) isolateWithoutNamespaces() (err error) {
	t.paths = t.spec.RealPaths()
	own := []string{t.paths.Data, t.paths.Home, t.paths.Tmp, t.spec.Run()}
	if len(t.paths.Socket) > places.MaxSocketPath {
		t.paths.Socket = t.rt.newAlias()
	}
	if t.rt.caps.Landlock {
		private := t.rt.private()
		t.landlock, err = sandbox.NewLandlock(sandbox.Access{
			Hidden: append(t.rt.secrets(), t.rt.opts.Dir, sandbox.Terminals), Own: own, Build: t.paths.Build,
			Private: private.Folders, Programs: private.Programs.Paths, Log: private.Log,
		})
	}
	return err
}

// user returns the ids that the tree's processes start with, as the machine sees them.
func (t *Tree) user() (uid, gid int) {
	owner := t.spec.Owner()
	if t.box == nil {
		return owner.UID, owner.GID
	}
	return t.box.MachineID(owner.UID), t.box.MachineID(owner.GID)
}

// hasUser reports whether a uid of the machine is this tree's alone.
func (t *Tree) hasUser(uid int) bool {
	if t.spec.Config.HasImage() {
		return uid >= t.box.MachineID(0) && uid < t.box.MachineID(config.ImageIDs)
	}
	return t.rt.caps.Isolated && uid == t.spec.Own.UID
}

// asHost runs work with the host's file permissions. An image's root may read all of the image, as the daemon may.
func (t *Tree) asHost(work func()) {
	if t.rt.caps.Isolated && t.spec.Owner().UID != 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		uid, gid := t.user()
		// A failure only makes an error message less exact; the kernel checks the exec itself.
		_, _ = unix.Setfsgid(gid), unix.Setfsuid(uid)
		defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(os.Getegid()) }()
	}
	work()
}
