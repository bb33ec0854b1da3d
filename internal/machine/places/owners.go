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

// adoptSaved gives the app a saved folder that comes from another node or another kind of build.
// An image keeps the owners that it has chosen.
func (h Host) adoptSaved(path string) error { return h.adoptIf(path, h.isForeign) }

func (h Host) isForeign(owner hostdir.Owner) bool {
	if h.Config.HasImage() {
		return !h.Own.Saved(uint32(owner.UID), uint32(owner.GID)).Valid
	}
	return owner != *h.Own
}

// adopt is adoptSaved for the folders that Torpor provides. They also follow an image that has changed its user, unless that is root, which can see to it.
func (h Host) adopt(path string) error {
	if !h.Config.HasImage() || h.Owner().UID == 0 {
		return h.adoptSaved(path)
	}
	return h.adoptIf(path, func(owner hostdir.Owner) bool { return owner.UID != h.Owner().UID })
}

// adoptIf gives the app all in a folder that has a foreign owner, if the folder itself has.
// That changes last, so that an interrupted walk is repeated.
func (h Host) adoptIf(path string, foreign func(hostdir.Owner) bool) error {
	info, err := os.Stat(path)
	if err != nil || h.Own == nil || !foreign(ownerOf(info)) {
		return err
	}
	return h.adoptAll(path, foreign)
}

func (h Host) adoptAll(path string, foreign func(hostdir.Owner) bool) error {
	if h.Own == nil {
		return nil
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return adoption{to: h.Owner(), foreign: foreign}.all(root)
}

type adoption struct {
	to      hostdir.Owner
	foreign func(hostdir.Owner) bool
}

func (a adoption) all(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			err = a.one(root, entry.Name())
		} else if below, openErr := root.OpenRoot(entry.Name()); openErr != nil {
			err = openErr
		} else {
			err = errors.Join(a.all(below), below.Close())
		}
		if err != nil {
			return err
		}
	}
	return a.one(root, ".")
}

func (a adoption) one(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil || !a.foreign(ownerOf(info)) {
		return err
	}
	return root.Lchown(name, a.to.UID, a.to.GID)
}
