package process

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
)

const (
	socketName    = "app.sock"
	busyName      = "busy"
	maxSocketPath = 107
)

// Paths are a tree's folders and files as the app sees them.
type Paths struct{ Data, Build, Home, Tmp, Socket, Busy string }

// Paths returns the values for the app's environment.
func (t *Tree) Paths() Paths { return t.paths }

func (t *Tree) scratch(name string) string { return filepath.Join(t.spec.ScratchDir, name) }

func (t *Tree) prepareFolders() error {
	if err := os.MkdirAll(t.spec.ScratchDir, 0o700); err != nil {
		return err
	}
	for _, name := range []string{"tmp", "run"} {
		if err := t.ensureFolder(t.scratch(name), name == "tmp"); err != nil {
			return err
		}
	}
	if err := errors.Join(t.chown(t.spec.DataDir), t.ensureFolder(t.spec.HomeDir, false), t.ensureBusyFile()); err != nil {
		return err
	}
	data, build, home, base := t.spec.DataDir, t.spec.BuildDir, t.spec.HomeDir, t.spec.ScratchDir
	if t.rt.mounts {
		data, build, home, base = fixedRoot+"/data", fixedRoot+"/build", fixedRoot+"/home", fixedRoot
	}
	t.paths = Paths{
		Data: data, Build: build, Home: home, Tmp: filepath.Join(base, "tmp"),
		Socket: filepath.Join(base, "run", socketName), Busy: filepath.Join(base, "run", busyName),
	}
	if len(t.paths.Socket) > maxSocketPath {
		t.paths.Socket = filepath.Join(t.rt.links, rand.Text()[:12], socketName)
	}
	return nil
}

// ensureFolder replaces anything at path that is not a real folder.
func (t *Tree) ensureFolder(path string, empty bool) error {
	if dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0); err == nil {
		keep := !empty
		if empty {
			_, err = dir.Readdirnames(1)
			keep = errors.Is(err, io.EOF)
		}
		_ = dir.Close()
		if keep {
			return t.chown(path)
		}
	}
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return t.chown(path)
}

// chown gives a folder and its content to the host's user. The folder itself
// changes last, so that an interrupted walk is repeated.
func (t *Tree) chown(path string) error {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if !t.rt.caps.Isolated || int(st.Uid) == t.uid && int(st.Gid) == t.gid {
		return nil
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return t.chownAll(root)
}

func (t *Tree) chownAll(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			err = root.Lchown(entry.Name(), t.uid, t.gid)
		} else if sub, openErr := root.OpenRoot(entry.Name()); openErr != nil {
			err = openErr
		} else {
			err = errors.Join(t.chownAll(sub), sub.Close())
		}
		if err != nil {
			return err
		}
	}
	return root.Lchown(".", t.uid, t.gid)
}

// openRunFile opens a file that the app controls, and follows no symlink of the app's.
func (t *Tree) openRunFile(name string, flags int) (int, error) {
	const safe = unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open(t.scratch("run"), unix.O_PATH|unix.O_DIRECTORY|safe, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(dir) }()
	return unix.Openat(dir, name, flags|safe, 0o600)
}
