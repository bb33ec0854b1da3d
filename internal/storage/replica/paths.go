package replica

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	walSuffix     = "-wal"
	shmSuffix     = "-shm"
	journalSuffix = "-journal"
)

// splitSidecar takes apart the name of a file that SQLite keeps beside a database.
func splitSidecar(path string) (base, suffix string) {
	for _, suffix := range [...]string{walSuffix, shmSuffix, journalSuffix} {
		if base, ok := strings.CutSuffix(path, suffix); ok && base != "" && !strings.HasSuffix(base, "/") {
			return base, suffix
		}
	}
	return path, ""
}

// belowOnly rewrites "dir/**" to "dir/**/*", so that dir itself is still saved: the app may expect it.
func belowOnly(patterns []string) []string {
	patterns = slices.Clone(patterns)
	for i, pattern := range patterns {
		if strings.HasSuffix(pattern, "/**") {
			patterns[i] += "/*"
		}
	}
	return patterns
}

// excluded never parts a database from its journal, which may contain its newest commits.
func (r *Replica) excluded(path string) bool {
	base, _ := splitSidecar(path)
	return matchesAny(r.opts.Exclude, base)
}

func (r *Replica) untouched(path string) bool {
	return matchesAny(r.opts.Untouched, path) || slices.Contains(r.Meta().Untouched, path)
}

func matchesAny(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, path) })
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (r *Replica) abs(path string) string { return filepath.Join(r.opts.Data, path) }

func (r *Replica) exists(path string) bool {
	_, err := os.Lstat(r.abs(path))
	return err == nil
}

// inPlace reports whether the data folder is still the one that was attached.
func (r *Replica) inPlace() bool {
	opened, openedErr := r.root.Stat(".")
	found, foundErr := os.Stat(r.opts.Data)
	return openedErr == nil && foundErr == nil && os.SameFile(opened, found)
}

// vanished reports an error that the path's own event will explain.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// list watches a folder and then reads it, so that no change falls between the two.
func (r *Replica) list(folder string) ([]string, error) {
	if err := r.watcher.Add(folder); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(r.abs(folder))
	var paths []string
	for _, entry := range entries {
		if child := path.Join(folder, entry.Name()); !r.excluded(child) {
			paths = append(paths, child)
		}
	}
	return paths, err
}

// walk visits all that is below a folder that nothing writes to. What it may
// not read it leaves for a capture to report.
func (r *Replica) walk(folder string, visit func(path string, info fs.FileInfo)) error {
	paths, err := r.list(folder)
	for i := 0; err == nil && i < len(paths); i++ {
		var info fs.FileInfo
		info, err = os.Lstat(r.abs(paths[i]))
		if err == nil {
			visit(paths[i], info)
			if info.IsDir() {
				err = r.walk(paths[i], visit)
			}
		}
	}
	if folder != "." && errors.Is(err, fs.ErrPermission) {
		r.touch(folder)
		return nil
	}
	return err
}
