package process

import (
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	fixedRoot = "/run/torpor"
	markLink  = fixedRoot + "/.tree"
	maxUID    = math.MaxInt32 // many programs keep a uid in a signed integer
)

// view is what a tree's mount namespace adds to the machine's: the folders under fixedRoot.
type view struct {
	mark  string
	binds []bind
	// made is a prepared namespace with these mounts, or nil.
	made *os.File
}

type bind struct {
	source, name string
	readOnly     bool
}

func (t *Tree) view() *view {
	if !t.rt.mounts {
		return nil
	}
	return &view{mark: t.mark(), binds: []bind{
		{t.spec.DataDir, "data", false}, {t.spec.BuildDir, "build", true},
		{t.spec.HomeDir, "home", false}, {t.scratch("tmp"), "tmp", false}, {t.scratch("run"), "run", false},
	}}
}

func (r *Runtime) detectIsolation() {
	const shared = "hosts share the daemon's user, so each can read and change every other host's data and the node's keys, and DATA_DIR is not a fixed path."
	if os.Geteuid() != 0 {
		r.note("The daemon is not root: %s", shared)
		return
	}
	probe := &view{mark: "probe", binds: []bind{{r.opts.Dir, "build", true}}}
	if err := r.spawner.run(probe, func() error { return nil }); err != nil {
		r.note("The daemon cannot make mount namespaces (%v; it needs CAP_SYS_ADMIN): %s", err, shared)
		return
	}
	r.mounts = true
	id := uint32(r.opts.UIDBase)
	if err := trySpawn(&syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}); err != nil {
		r.note("The daemon cannot switch to uid %d (%v; in a user namespace, choose a mapped uid base): hosts run as root, so each can read and change every other host's data and the node's keys.", id, err)
		return
	}
	r.caps.Isolated = true
}

func (v *view) mount() error {
	// As a slave, the namespace propagates no mount to the machine, and pins none that the machine removes.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach the mount namespace: %w", err)
	}
	if err := os.MkdirAll(fixedRoot, 0o755); err != nil {
		return err
	}
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("torpor", fixedRoot, "tmpfs", plain, "mode=0755,size=64k"); err != nil {
		return fmt.Errorf("mount %s: %w", fixedRoot, err)
	}
	for _, b := range v.binds {
		target := fixedRoot + "/" + b.name
		err := unix.Mkdir(target, 0o755)
		if err == nil {
			err = unix.Mount(b.source, target, "", unix.MS_BIND, "")
		}
		if err == nil && b.readOnly {
			err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|plain, "")
		}
		if err != nil {
			return fmt.Errorf("mount %s at %s: %w", b.source, target, err)
		}
	}
	return os.Symlink(v.mark, markLink)
}

// asHost runs work with the host's file permissions. It must run on a spawner
// thread, because it changes the ids of the calling thread alone.
func (t *Tree) asHost(work func()) {
	if t.rt.caps.Isolated {
		// A failure only makes an error message less exact; the kernel checks the exec itself.
		_, _, _ = unix.Setgroups(nil), unix.Setfsgid(t.gid), unix.Setfsuid(t.uid)
		defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(os.Getegid()) }()
	}
	work()
}
