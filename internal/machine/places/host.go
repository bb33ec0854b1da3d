// Package places prepares a host's folders on the disk for a wake, and says where its app sees each of them.
package places

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
)

// Host is one wake's folders on the machine. All paths are absolute.
type Host struct {
	Name   string
	Config config.Config
	// Dir has the saved folders, of which the data folder must exist.
	Dir hostdir.Dir
	// Image has the files of the build's image, if there is one.
	Build, Image string
	// Scratch has all that a wake starts afresh.
	Scratch string
	// Own is the host's own user, or nil if it runs as the daemon's.
	Own *hostdir.Owner
	// Note takes a sentence for the host's log.
	Note func(string)
}

// The folders in Scratch.
const (
	tmpDir    = "tmp"
	runDir    = "run"
	slashTmp  = "slash-tmp"
	varTmp    = "var-tmp"
	placesDir = "places"
	imageDir  = "image"
	etcDir    = "etc"
)

func (h Host) scratch(names ...string) string {
	return filepath.Join(h.Scratch, filepath.Join(names...))
}

// Run returns the folder that the app and the daemon share, for the socket and the busy file.
func (h Host) Run() string { return h.scratch(runDir) }

// Owner returns who owns the app's folders on the disk.
func (h Host) Owner() hostdir.Owner {
	switch {
	case h.Config.HasImage():
		return hostdir.Owner{UID: h.Config.Image.UID, GID: h.Config.Image.GID}
	case h.Own != nil:
		return *h.Own
	}
	return hostdir.Owner{UID: os.Geteuid(), GID: os.Getegid()}
}

// Prepare readies the folders that every host has.
func (h Host) Prepare() error {
	if err := os.MkdirAll(h.Scratch, 0o700); err != nil {
		return err
	}
	if err := h.EmptyScratch(); err != nil {
		return err
	}
	err := errors.Join(h.adopt(h.Dir.Data()), h.ensureFolder(h.Dir.Home()), h.ensureFolder(h.scratch(tmpDir)), h.ensureFolder(h.Run()))
	if err == nil && h.Config.HasImage() {
		// An image's processes have several users.
		err = os.Chmod(h.Run(), os.ModeSticky|0o777)
	}
	return err
}

// EmptyScratch removes what a wake has left in its temporary folders. Folders that are empty stay, since making them would slow the next wake.
func (h Host) EmptyScratch() error {
	var errs []error
	for _, name := range []string{tmpDir, slashTmp, varTmp, placesDir, imageDir} {
		if path := h.scratch(name); !isEmptyOrMissing(path) {
			errs = append(errs, disk.RemoveAll(path))
		}
	}
	return errors.Join(errs...)
}

func isEmptyOrMissing(path string) bool {
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer func() { _ = dir.Close() }()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// ensureFolder replaces anything at path that is not a real folder.
func (h Host) ensureFolder(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return h.adopt(path)
	}
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return h.give(path, h.Owner())
}
