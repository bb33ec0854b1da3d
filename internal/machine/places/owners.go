package places

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"torpor/internal/machine/hostdir"
)

func ownerOf(info fs.FileInfo) hostdir.Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return hostdir.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}

// give does nothing where all files are the daemon's.
func (h Host) give(path string, to hostdir.Owner) error {
	if h.Own == nil {
		return nil
	}
	return os.Lchown(path, to.UID, to.GID)
}

// foreign reports whether a file's owner is none that the app can be. An image may have given its files to any of its users.
func (h Host) foreign(info fs.FileInfo) bool {
	owner := ownerOf(info)
	if h.Config.HasImage() {
		return !h.Own.Saved(uint32(owner.UID), uint32(owner.GID)).Valid
	}
	return owner != *h.Own
}

// adopt gives the app a folder that comes from another node or another kind of build.
// The folder itself changes last, so that an interrupted walk is repeated.
func (h Host) adopt(path string) error {
	info, err := os.Stat(path)
	if err != nil || h.Own == nil || !h.foreign(info) {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return h.adoptAll(root)
}

func (h Host) adoptAll(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			err = h.adoptOne(root, entry.Name())
		} else if below, openErr := root.OpenRoot(entry.Name()); openErr != nil {
			err = openErr
		} else {
			err = errors.Join(h.adoptAll(below), below.Close())
		}
		if err != nil {
			return err
		}
	}
	return h.adoptOne(root, ".")
}

func (h Host) adoptOne(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil || !h.foreign(info) {
		return err
	}
	return root.Lchown(name, h.Owner().UID, h.Owner().GID)
}
