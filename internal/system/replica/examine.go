package replica

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"torpor/internal/system/history"
)

// problem is why a path is not saved.
type problem struct {
	reason     string
	hasContent bool
}

func (r *Replica) abs(path string) string { return filepath.Join(r.opts.Data, path) }

func (r *Replica) exists(path string) bool {
	_, err := os.Lstat(r.abs(path))
	return err == nil
}

// inPlace reports whether the data folder is still the one that was attached.
func (r *Replica) inPlace() bool {
	held, heldErr := r.root.Stat(".")
	found, foundErr := os.Stat(r.opts.Data)
	return heldErr == nil && foundErr == nil && os.SameFile(held, found)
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
		if info, err = os.Lstat(r.abs(paths[i])); err == nil {
			if visit(paths[i], info); info.IsDir() {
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

// current returns a path as the capture has it so far.
func (c *capture) current(path string) *file {
	if f, ok := c.next[path]; ok {
		return f
	}
	return c.r.files[path]
}

// put sets a path, and drops what was below it unless it is still a folder.
func (c *capture) put(path string, f *file) {
	old := c.current(path)
	if old == nil && f == nil {
		return
	}
	c.next[path] = f
	c.children.add(path)
	if old.isFolder() && !f.isFolder() {
		c.r.watcher.Remove(path)
		c.dropBelow(path, nil)
	}
}

// dropBelow drops what is below a folder, but for the children that are kept and theirs.
func (c *capture) dropBelow(folder string, kept map[string]bool) {
	for _, children := range []map[string]bool{c.r.children[folder], c.children[folder]} {
		for child := range children {
			if !kept[child] {
				c.put(child, nil)
			}
		}
	}
}

// examine brings one path up to date. Unless it is known to have changed, a
// file whose stamp is the same is not read. Attached databases are added to due.
func (c *capture) examine(name string, changed bool, due map[string]bool) error {
	if parent := path.Dir(name); parent != "." && !c.current(parent).isFolder() {
		return nil // its parent's event covers it
	}
	info, err := os.Lstat(c.r.abs(name))
	var trouble problem
	switch {
	case vanished(err):
		c.put(name, nil)
		err = nil
	case err != nil:
	case info.IsDir():
		c.put(name, describe(history.Folder, info))
		err = c.examineFolder(name, due)
	case info.Mode().Type() == fs.ModeSymlink:
		link := describe(history.Symlink, info)
		if link.Target, err = os.Readlink(c.r.abs(name)); err == nil {
			c.put(name, link)
		}
	case info.Mode().IsRegular():
		trouble, err = c.examineFile(name, info, changed, due)
	default:
		c.put(name, nil)
		trouble.reason = "sockets, pipes and devices are not saved"
	}
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENAMETOOLONG):
		trouble, err = problem{reason: "it cannot be read: " + errors.Unwrap(err).Error(), hasContent: true}, nil
	case vanished(err), errors.Is(err, syscall.EINVAL):
		c.r.touch(name)
		err = nil
	}
	c.r.report(name, trouble)
	return err
}

func (c *capture) examineFolder(folder string, due map[string]bool) error {
	paths, err := c.r.list(folder)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(paths))
	for _, child := range paths {
		present[child] = true
		if err := c.examine(child, false, due); err != nil {
			return err
		}
	}
	c.dropBelow(folder, present)
	return nil
}

func (c *capture) examineFile(name string, info fs.FileInfo, changed bool, due map[string]bool) (problem, error) {
	base, suffix := splitSidecar(name)
	if c.r.database(name) != nil {
		base, suffix = name, ""
	}
	if db := c.r.database(base); db != nil && suffix != journalSuffix {
		due[base] = true
		return problem{}, nil
	}
	if suffix == shmSuffix && c.current(base).maybeSQLite() && c.r.exists(base+walSuffix) {
		c.put(name, nil) // SQLite rebuilds it from the WAL
		return problem{}, nil
	}
	if old := c.current(name); !changed && old != nil && old.Kind == history.File && old.Stamp == stampOf(info) {
		return problem{}, nil
	}
	linked := problem{reason: "it is a second name for an open database", hasContent: true}
	if c.r.isLocked(info) {
		return linked, nil
	}
	source, err := c.r.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return problem{}, err
	}
	if info, err = source.Stat(); err == nil && c.r.isLocked(info) {
		c.r.parked = append(c.r.parked, source)
		return linked, nil
	}
	defer func() { _ = source.Close() }()
	if err != nil || !info.Mode().IsRegular() {
		return problem{}, err
	}
	f, err := c.readFile(name, source, info)
	if err != nil {
		// Unwrapped, a missing spool could pass for a file that has vanished.
		return problem{}, errors.New("copy " + name + ": " + err.Error())
	}
	c.put(name, f)
	return problem{}, nil
}

// report sets or, given no reason, clears the problem of a path and of all below it.
func (r *Replica) report(name string, p problem) {
	r.mu.Lock()
	old := r.problems[name]
	delete(r.problems, name)
	if p.reason != "" {
		r.problems[name] = p
	}
	for other := range r.problems {
		if strings.HasPrefix(other, name+"/") && !r.exists(other) {
			delete(r.problems, other)
		}
	}
	r.mu.Unlock()
	if p.reason != "" && p != old {
		r.opts.Observer.Note(name + " is not saved: " + p.reason)
	}
}
