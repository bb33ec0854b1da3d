package datafolder

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/machine/hostdir"
)

const (
	// reserved is the folder at the top of an export that contains the other saved folders.
	// If the main folder has an entry of this name, that entry goes inside too, under the same name.
	reserved = ".torpor"
	// marker tells the reserved folder from an app's own folder of the same name.
	marker     = reserved + "/README"
	markerText = "Torpor export: this folder has the saved folders other than DATA_DIR. Import needs this file unchanged.\n"
	// staging is the reserved folder's name while it lies beside the main folder.
	staging = ".staging"
)

// Layout turns a host's saved folders into the one folder that an export has, and back.
// Both ways move files, so they need a scratch copy.
type Layout struct {
	// Main names the folder whose content is at the top of an export. All names every saved folder.
	Main string
	All  []string
}

// Merge moves the other saved folders of dir into the main one, and lists the owners there. It returns the owners by
// path in the main folder. It adds nothing if the other folders are empty, there are no owners, and the reserved name is free.
func (l Layout) Merge(dir string, owners hostdir.Owners) (hostdir.Owners, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	moves, err := l.planMerge(root)
	if err != nil || len(moves) == 0 && len(owners) == 0 {
		return nil, err
	}
	merged := make(hostdir.Owners, len(owners))
	for name, owner := range owners {
		merged[l.mergedPath(name)] = owner
	}
	return merged, l.merge(root, moves, owners)
}

// mergedPath returns where Merge puts a path of a saved folder, relative to the main one.
func (l Layout) mergedPath(name string) string {
	rest, inMain := strings.CutPrefix(name, l.Main+"/")
	first, _, _ := strings.Cut(rest, "/")
	if inMain && first != reserved {
		return rest
	}
	return path.Join(reserved, rest)
}

func (l Layout) merge(root *os.Root, moves map[string]string, owners hostdir.Owners) error {
	main, err := root.Lstat(l.Main)
	if err != nil {
		return err
	}
	if err := errors.Join(root.Chmod(l.Main, 0o700), root.Mkdir(staging, 0o700)); err != nil {
		return err
	}
	for from, to := range moves {
		if err := move(root, from, to); err != nil {
			return err
		}
	}
	top := path.Join(l.Main, reserved)
	if err := root.Rename(staging, top); err != nil {
		return err
	}
	notes := map[string][]byte{marker: []byte(markerText)}
	if len(owners) > 0 {
		notes[ownerList] = formatOwners(owners)
	}
	for name, text := range notes {
		note := path.Join(l.Main, name)
		// With the clock's time, two exports of one point would differ.
		if err := errors.Join(root.WriteFile(note, text, 0o600), setTime(root, note, main.ModTime())); err != nil {
			return err
		}
	}
	return setTime(root, top, main.ModTime())
}

// planMerge maps each path that belongs in the reserved folder to its place there.
func (l Layout) planMerge(root *os.Root) (map[string]string, error) {
	moves := map[string]string{}
	for _, folder := range l.All {
		names, err := readNames(root, folder)
		if unlessAbsent(err) != nil {
			return nil, err
		}
		xattrs, err := readXattrs(root, folder)
		if unlessAbsent(err) != nil {
			return nil, err
		}
		own := path.Join(l.Main, reserved)
		if slices.Contains(names, own) {
			moves[own] = path.Join(staging, reserved)
		} else if folder != l.Main && (len(names) > 0 || xattrs != "") {
			moves[folder] = path.Join(staging, folder)
		}
	}
	return moves, nil
}

// Split undoes Merge in dir, which has only the main folder, and returns the owners that Merge was given.
// A main folder without the marker stays as it is, and has no owners.
func (l Layout) Split(dir string, limits Limits) (hostdir.Owners, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	merged, err := l.isMerged(root)
	if err != nil || !merged {
		return nil, err
	}
	top := path.Join(l.Main, reserved)
	if err := root.Chmod(top, 0o700); err != nil {
		return nil, err
	}
	owners, err := takeOwners(root, path.Join(l.Main, ownerList), limits)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(root.Remove(path.Join(l.Main, marker)), root.Rename(top, staging)); err != nil {
		return nil, err
	}
	names, err := readNames(root, staging)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := l.putBack(root, name); err != nil {
			return nil, err
		}
	}
	return owners, root.Remove(staging)
}

func (l Layout) putBack(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	base := path.Base(name)
	switch {
	case base == reserved:
		return move(root, name, path.Join(l.Main, reserved))
	case base != l.Main && slices.Contains(l.All, base) && info.IsDir():
		return move(root, name, base)
	}
	return fault.New(fault.Invalid, "the import is refused: %.120q is not a saved folder that this version knows; remove it, or upgrade the node", path.Join(reserved, base))
}

// isMerged follows no symlink.
func (l Layout) isMerged(root *os.Root) (bool, error) {
	top, err := root.Lstat(path.Join(l.Main, reserved))
	if err != nil || !top.IsDir() {
		return false, unlessAbsent(err)
	}
	note, err := root.Lstat(path.Join(l.Main, marker))
	if err != nil || !note.Mode().IsRegular() {
		return false, unlessAbsent(err)
	}
	f, err := root.Open(path.Join(l.Main, marker))
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, int64(len(markerText))+1))
	return string(text) == markerText, err
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// move also renames a read-only folder, whose entry ".." the kernel must rewrite.
func move(root *os.Root, from, to string) error {
	info, err := root.Lstat(from)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return root.Rename(from, to)
	}
	if err := errors.Join(root.Chmod(from, 0o700), root.Rename(from, to)); err != nil {
		return err
	}
	return root.Chmod(to, info.Mode())
}
