package build

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// Draft is a build whose files are being put together in a cache. It is not safe for concurrent use.
type Draft struct {
	cache    *Cache
	id       string
	manifest *Manifest
	scratch  string
	tree     tree
	// lacking has the files that are not there yet. order is of their contents, by first path.
	lacking map[Content][]location
	order   []Content
	buf     []byte
}

// Begin makes the folders and symlinks of a decoded manifest, and the files whose content the app's other
// builds in the cache have. End the draft with Discard.
func (c *Cache) Begin(id string, m *Manifest) (*Draft, error) {
	d, err := c.newDraft(id, m)
	if err != nil {
		return nil, err
	}
	if err := d.begin(); err != nil {
		d.Discard()
		return nil, fmt.Errorf("store build %s: %w", id, err)
	}
	return d, nil
}

func (c *Cache) newDraft(id string, m *Manifest) (*Draft, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(c.dir, scratchPrefix)
	if err != nil {
		return nil, fmt.Errorf("store build %s: %w", id, err)
	}
	d := &Draft{cache: c, id: id, manifest: m, scratch: scratch, lacking: map[Content][]location{}, buf: make([]byte, copyBuffer)}
	d.tree = treeAt(filepath.Join(scratch, "build"))
	if err := makeFolder(d.tree.folder); err != nil {
		d.Discard()
		return nil, fmt.Errorf("store build %s: %w", id, err)
	}
	return d, nil
}

// Discard removes what Install has not taken. The next Open removes whatever it cannot.
func (d *Draft) Discard() { _ = disk.RemoveAll(d.scratch) }

// makeFolder sets the mode again, since the umask may have narrowed it.
func makeFolder(path string) error {
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// begin reads the last build's manifest while it makes the folders, since the two take about as long.
func (d *Draft) begin() error {
	var donors []donor
	var latest *Manifest
	var finding sync.WaitGroup
	finding.Go(func() { donors, latest = d.cache.findDonors(d.manifest.App) })
	files, err := d.makeFoldersAndSymlinks()
	finding.Wait()
	if err != nil {
		return err
	}
	return d.reuse(files, donors, latest)
}

// makeFoldersAndSymlinks returns the files, which are left to make.
func (d *Draft) makeFoldersAndSymlinks() (files []location, err error) {
	if d.manifest.Image != nil {
		// An image's owners and modes mean nothing on the machine, so only the daemon may reach its files.
		if err := errors.Join(os.Mkdir(filepath.Dir(d.tree.image), 0o700), makeFolder(d.tree.image)); err != nil {
			return nil, err
		}
	}
	for at, e := range d.manifest.all() {
		switch e.Kind {
		case Folder:
			err = makeFolder(d.tree.path(at))
		case Symlink:
			err = os.Symlink(e.Target, d.tree.path(at))
		case Plain, Executable:
			files = append(files, at)
		case HardLink: // Install makes it, once its file is there
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Lacking returns the contents that the draft still needs.
func (d *Draft) Lacking() []Content {
	return slices.DeleteFunc(slices.Clone(d.order), func(content Content) bool { return d.lacking[content] == nil })
}

// Add makes the files that have a content, and refuses other bytes. It reads nothing if the draft needs none.
// After an error it may be called again.
func (d *Draft) Add(content Content, r io.Reader) error {
	files := d.lacking[content]
	if files == nil {
		return nil
	}
	err := d.create(files[0], func(w io.Writer) error {
		got, err := CopyHashed(w, io.LimitReader(r, content.Size+1), d.buf)
		if err == nil && got != content {
			return fault.New(fault.InvalidBuild, "the content of %.120q does not have the hash that its build gives; deploy again", files[0].name)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, at := range files[1:] {
		if err := d.create(at, func(w io.Writer) error { return opener(d.tree.open).copyUnchanged(w, files[0], content, d.buf) }); err != nil {
			return err
		}
	}
	delete(d.lacking, content)
	return nil
}

func (d *Draft) create(at location, fill func(io.Writer) error) error {
	f, err := os.OpenFile(d.tree.path(at), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(fill(f), f.Close())
	if err == nil {
		err = d.setAttributes(at, d.manifest.entry(at))
	}
	if err != nil {
		_ = os.Remove(d.tree.path(at)) // a second try reports a file that is left
	}
	return err
}

func (d *Draft) setAttributes(at location, e Entry) error {
	path := d.tree.path(at)
	if at.inImage && d.cache.keepsOwners {
		if err := os.Lchown(path, e.UID, e.GID); err != nil {
			return err
		}
	}
	if e.Kind != Symlink {
		if err := unix.Chmod(path, d.cache.modeOf(at, e)); err != nil {
			return &os.PathError{Op: "chmod", Path: path, Err: err}
		}
	}
	if e.Modified.IsZero() {
		return nil
	}
	return setTime(path, e.Modified)
}

// modeOf returns an entry's mode on disk. A daemon that is not root must still be able to read an image.
func (c *Cache) modeOf(at location, e Entry) uint32 {
	switch {
	case !at.inImage:
		return uint32(e.mode())
	case c.keepsOwners:
		return e.Mode
	case e.Kind == Folder:
		return e.Mode | 0o700
	}
	return e.Mode | 0o400
}

// setTime does not follow a symlink.
func setTime(path string, modified time.Time) error {
	stamp, err := unix.TimeToTimespec(modified)
	if err == nil {
		err = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return &os.PathError{Op: "set the time of", Path: path, Err: err}
	}
	return nil
}

// Install checks the complete build, and puts it in the cache durably.
func (d *Draft) Install() (Info, error) {
	if len(d.lacking) > 0 {
		return Info{}, fault.New(fault.Stale, "the upload lacks the content of %.120q, and so does the store; deploy again", d.lacking[d.Lacking()[0]][0].name)
	}
	info, err := d.manifest.describeBuild(d.id, d.tree.open)
	if err == nil && info.Config.Name != d.manifest.App {
		err = fault.New(fault.InvalidBuild, "build %s is of the app %s, not of %.80q", d.id, info.Config.Name, d.manifest.App)
	}
	if err == nil {
		err = d.finishImage()
	}
	if err == nil {
		err = d.install()
	}
	if fault.CodeOf(err) == fault.Internal {
		return Info{}, fmt.Errorf("store build %s: %w", d.id, err)
	}
	return info, err
}

// finishImage gives folders their attributes last, since a new entry changes its folder's time.
func (d *Draft) finishImage() error {
	files := d.manifest.imageFiles()
	for name, e := range files {
		if e.Kind != HardLink {
			continue
		}
		if err := os.Link(d.tree.path(location{true, e.Target}), d.tree.path(location{true, name})); err != nil {
			return err
		}
	}
	for name, e := range files {
		if e.Kind != Folder && e.Kind != Symlink {
			continue
		}
		if err := d.setAttributes(location{true, name}, e); err != nil {
			return err
		}
	}
	return nil
}

func (d *Draft) install() error {
	var encoded bytes.Buffer
	if err := d.manifest.Encode(&encoded); err != nil {
		return err
	}
	if err := os.WriteFile(d.tree.folder+manifestSuffix, encoded.Bytes(), 0o600); err != nil {
		return err
	}
	// A sync of the whole filesystem also waits for every app's writes, which
	// pays only when there are many files.
	sync := disk.SyncFilesystem
	if len(d.manifest.Files)+len(d.manifest.imageFiles()) <= 64 {
		sync = disk.SyncTree
	}
	if err := sync(d.scratch); err != nil {
		return err
	}
	return d.cache.install(d.id, d.tree.folder, d.manifest)
}
