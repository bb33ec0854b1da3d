package replica

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"torpor/internal/storage/history"
)

// patterns are those of Options, relative to the root.
type patterns struct{ exclude, trailing, untouched []string }

func patternsOf(opts Options) patterns {
	p := patterns{exclude: rooted(append([]string{"~/.cache"}, opts.Exclude...)), trailing: rooted(opts.Trailing), untouched: rooted(opts.Untouched)}
	for i, pattern := range p.exclude {
		// With "dir/**/*" in place of "dir/**", dir itself is still saved: the app may expect it.
		if strings.HasSuffix(pattern, "/**") {
			p.exclude[i] += "/*"
		}
	}
	// As with exclude, what matches a folder matches all below it.
	for _, pattern := range p.trailing {
		p.trailing = append(p.trailing, pattern+"/**")
	}
	return p
}

func rooted(given []string) (patterns []string) {
	for _, pattern := range given {
		top := history.DataFolder
		if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
			top, pattern = history.HomeFolder, rest
		}
		patterns = append(patterns, top+"/"+pattern)
	}
	return patterns
}

// excludes never parts a database from its journal, which may contain its newest commits.
func (p patterns) excludes(name string) bool {
	if !strings.Contains(name, "/") {
		return !slices.Contains(history.SavedFolders, name)
	}
	base, _ := splitSidecar(name)
	return matchesAny(p.exclude, base)
}

func (p patterns) trails(name string) bool {
	base, _ := splitSidecar(name)
	return matchesAny(p.trailing, base)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}

// Shown returns a path as users write it in a pattern.
func Shown(name string) string {
	top, rest, _ := strings.Cut(name, "/")
	if top == history.HomeFolder {
		return path.Join("~", rest)
	}
	return path.Clean(rest)
}

// lstat may be led astray by a symlink in the middle of the path. What is then read goes through the root.
func (r *Replica) lstat(name string) (stat unix.Stat_t, err error) {
	if err := unix.Lstat(r.opts.Root+"/"+name, &stat); err != nil {
		return stat, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	return stat, nil
}

// regularStamp returns zero unless there is a regular file at the path.
func (r *Replica) regularStamp(name string) stamp {
	if stat, err := r.lstat(name); err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		return stampOf(&stat)
	}
	return stamp{}
}

// openFile leaves the time of last access alone where it may, and does not block if a pipe has taken the file's place.
func (r *Replica) openFile(name string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	source, err := r.root.OpenFile(name, flags|syscall.O_NOATIME, 0)
	if errors.Is(err, syscall.EPERM) {
		return r.root.OpenFile(name, flags, 0)
	}
	return source, err
}

var errNotRegular = errors.New("it is no longer a regular file")

func stampOfOpen(source *os.File) (stamp, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &stat); err != nil {
		return stamp{}, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return stamp{}, errNotRegular
	}
	return stampOf(&stat), nil
}

// rootInPlace reports whether the folders are still the ones that were attached.
func (r *Replica) rootInPlace() bool {
	opened, openedErr := r.root.Stat(".")
	found, foundErr := os.Stat(r.opts.Root)
	data, dataErr := r.lstat(history.DataFolder)
	known := r.files[history.DataFolder]
	sameData := dataErr == nil && (known == nil || known.stamp.inode == data.Ino)
	return openedErr == nil && foundErr == nil && os.SameFile(opened, found) && sameData
}

// vanished reports an error that the path's own event will explain.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// list watches a folder and then reads it, so that no change falls between the two.
func (r *Replica) list(folder string) ([]string, error) {
	dir, err := r.root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	if err := r.watcher.Add(dir, folder); err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(-1)
	for i, name := range names {
		names[i] = path.Join(folder, name)
	}
	return slices.DeleteFunc(names, r.patterns.excludes), err
}
