package places

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/sandbox"
)

// copier makes a place's first content.
type copier struct {
	Host
	files bool
	// ofImage keeps owners and modes as they are. Anything else becomes the app's own, and writable.
	ofImage bool
	// guarded is set for the machine's files under a daemon that is root. The copy then has no file that the app could not have read.
	guarded bool
	// closed is set below a folder that not every user can read.
	closed bool
	// private is what the copy leaves out of the machine's files.
	private Private
	// withheld counts the files that are left out for that.
	withheld *int
}

// copyContent makes the folder to, with a place's content or only its folders.
func (v *viewer) copyContent(p place, to string, files bool) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(p.content)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return errors.Join(os.Mkdir(to, 0o755), v.give(to, v.Owner()))
	}
	if err != nil {
		return err
	}
	c := copier{Host: v.Host, files: files, ofImage: v.Config.HasImage() && config.Within(p.content, v.Image), guarded: p.ofMachine && v.Own != nil}
	c.closed, c.withheld = c.guarded && !everyoneEnters(filepath.Dir(p.content)), new(int)
	if p.ofMachine {
		c.private = v.node.Private
	}
	err = c.copy(p.content, to, info)
	if count := *c.withheld; count > 0 {
		v.Note(fmt.Sprintf("%q starts without %d of the machine's files, which hosts may not read; an init hook can write what the app needs", p.name, count))
	}
	return err
}

func everyoneEnters(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0 && (dir == "/" || everyoneEnters(filepath.Dir(dir)))
}

func (c copier) copy(from, to string, info fs.FileInfo) (err error) {
	mode := info.Mode()
	switch {
	case mode.IsDir():
		err = c.copyFolder(from, to, mode)
	case !c.files:
		return nil
	case c.closed, c.guarded && mode&0o004 == 0, c.private.hides(from), sandbox.IsCopyOfLog(from, c.private.Log):
		*c.withheld++
		return nil
	case mode.Type() == fs.ModeSymlink:
		return c.copyLink(from, to, info)
	case !mode.IsRegular():
		return nil
	default:
		err = copyFile(from, to)
	}
	if errors.Is(err, errUnreadable) {
		*c.withheld++
		return nil
	}
	if err != nil {
		return err
	}
	if !c.ofImage {
		mode = mode.Perm() | 0o600
	}
	if !c.ofImage && info.IsDir() {
		mode |= 0o700
	}
	return errors.Join(c.give(to, c.ownerOfCopy(info)), os.Chmod(to, mode), os.Chtimes(to, time.Time{}, info.ModTime()))
}

func (c copier) ownerOfCopy(info fs.FileInfo) hostdir.Owner {
	if c.ofImage {
		return ownerOf(info)
	}
	return c.Owner()
}

func (c copier) copyFolder(from, to string, mode fs.FileMode) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	c.closed = c.closed || c.guarded && mode&0o005 != 0o005
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	for i := 0; err == nil && i < len(entries); i++ {
		var info fs.FileInfo
		info, err = entries[i].Info()
		if err == nil {
			err = c.copy(filepath.Join(from, info.Name()), filepath.Join(to, info.Name()), info)
		}
	}
	return err
}

func (c copier) copyLink(from, to string, info fs.FileInfo) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return errors.Join(os.Symlink(target, to), c.give(to, c.ownerOfCopy(info)))
}

var errUnreadable = errors.New("the daemon may not read the file")

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrPermission) {
		return errUnreadable
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}
