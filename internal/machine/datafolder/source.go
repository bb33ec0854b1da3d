package datafolder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"torpor/internal/core/fault"
)

// source is a folder to pack, or one file in a folder.
type source struct {
	path string
	root *os.Root
	// only names the one file in root. The user may know it by a symlink's name.
	only string
}

// item is a file, a folder or a symlink of a source.
type item struct {
	name   string // the path in the source's root
	as     string // the name in the archive
	target string
	// link is the earlier name in the archive of the same file, if there is one.
	link string
	info fs.FileInfo
}

func openSource(path string) (*source, error) {
	s := &source{path: path}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.Invalid, "%s does not exist; give a folder or a file", path)
	} else if err != nil {
		return nil, s.unreadable(err)
	}
	dir := path
	if !info.IsDir() {
		if !info.Mode().IsRegular() {
			return nil, special(path)
		}
		// SQLite keeps its logs beside the real file, not beside a link to it.
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, s.unreadable(err)
		}
		dir, s.only = filepath.Dir(resolved), filepath.Base(resolved)
	}
	s.root, err = os.OpenRoot(dir)
	if err != nil {
		return nil, s.unreadable(err)
	}
	return s, nil
}

func (s *source) close() { _ = s.root.Close() } // the folder was only read

func (s *source) unreadable(err error) error {
	if fault.CodeOf(err) != fault.Internal {
		return err
	}
	return fault.New(fault.Invalid, "read %s: %w", s.path, err)
}

func special(name string) error {
	return fault.New(fault.Invalid, "%q is a socket, pipe or device, which a host's data cannot contain; remove it", name)
}

// list returns the items in name order, each folder before its content.
func (s *source) list() (items []item, err error) {
	if s.only == "" {
		items, err = s.appendFolder(nil, ".")
	} else {
		items, err = s.listFile()
	}
	if err != nil {
		return nil, s.unreadable(err)
	}
	findLinks(items)
	return items, nil
}

func findLinks(items []item) {
	// Of a status, only the device and the inode are filled in. Their types differ between systems.
	first := map[syscall.Stat_t]string{}
	for i, it := range items {
		stat := it.info.Sys().(*syscall.Stat_t)
		if !it.info.Mode().IsRegular() || stat.Nlink < 2 {
			continue
		}
		id := syscall.Stat_t{Dev: stat.Dev, Ino: stat.Ino}
		items[i].link = first[id]
		if items[i].link == "" {
			first[id] = it.as
		}
	}
}

func (s *source) listFile() ([]item, error) {
	file, err := s.describe(s.only, filepath.Base(s.path))
	if err != nil {
		return nil, err
	}
	items := []item{file}
	if is, err := isDatabase(s.root, s.only); err != nil || !is {
		return items, err
	}
	for _, suffix := range logSuffixes {
		log, err := s.describe(file.name+suffix, file.as+suffix)
		if err == nil {
			items = append(items, log)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return items, nil
}

func (s *source) appendFolder(items []item, dir string) ([]item, error) {
	names, err := readNames(s.root, dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		it, err := s.describe(name, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, changed(name)
		} else if err != nil {
			return nil, err
		}
		items = append(items, it)
		if it.info.IsDir() {
			items, err = s.appendFolder(items, name)
			if err != nil {
				return nil, err
			}
		}
	}
	return items, nil
}

// readNames returns the paths of what is in dir, in order. It avoids io/fs,
// which refuses names that are not UTF-8.
func readNames(root *os.Root, dir string) ([]string, error) {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	names, err := f.Readdirnames(-1)
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	slices.Sort(names)
	return names, err
}

func (s *source) describe(name, as string) (it item, err error) {
	it = item{name: name, as: as}
	it.info, err = s.root.Lstat(name)
	if err != nil {
		return it, err
	}
	switch it.info.Mode().Type() {
	case 0, fs.ModeDir:
	case fs.ModeSymlink:
		it.target, err = s.root.Readlink(name)
	default:
		err = special(as)
	}
	return it, err
}

// confirm checks that the source still is as it was listed.
func (s *source) confirm(before []item) error {
	after, err := s.list()
	if err != nil {
		return err
	}
	gone := make(map[string]item, len(before))
	for _, it := range before {
		gone[it.as] = it
	}
	for _, now := range after {
		if was, ok := gone[now.as]; !ok || !was.same(now) {
			return changed(now.as)
		}
		delete(gone, now.as)
	}
	for name := range gone {
		return changed(name)
	}
	return nil
}

func (it item) same(now item) bool {
	if !os.SameFile(it.info, now.info) || it.info.Mode() != now.info.Mode() || it.target != now.target {
		return false
	}
	return it.info.IsDir() || it.info.Size() == now.info.Size() && it.info.ModTime().Equal(now.info.ModTime())
}
