package places

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"torpor/internal/core/config"
	"torpor/internal/machine/sandbox"
)

// Private is what only a file's owner keeps from other users, and so must be hidden from hosts that have the daemon's user.
type Private struct {
	// Folders are hidden but for Programs. None has a symlink in its path.
	Folders  []string
	Programs Programs
	// Log is a file that is hidden with its rotated copies, or "".
	Log string
}

// hides reports whether a path of the machine is private, and no part of a program.
func (p Private) hides(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if slices.Contains(p.Folders, path) {
			return true
		}
		if slices.Contains(p.Programs.Paths, path) {
			return false
		}
	}
	return false
}

// hidePrivate comes after all other mounts, and leaves alone what they replace.
func (v *viewer) hidePrivate() {
	private := v.node.Private
	paths := slices.Concat(private.Folders, private.Programs.Paths, slices.Collect(maps.Keys(private.Programs.Links)))
	// A folder comes before what is in it.
	slices.Sort(paths)
	covered := map[string]bool{}
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		link, isLink := private.Programs.Links[path]
		switch {
		case slices.Contains(private.Folders, path):
			if v.seesMachine(path) {
				covered[path] = true
				v.show(sandbox.Mount{Target: path})
			}
		case !covered[v.enclosing(path).Target]:
		case isLink:
			v.show(sandbox.Mount{Target: path, Link: link})
		default:
			v.show(sandbox.Mount{Target: path, Source: path})
		}
	}
	if private.Log != "" && v.seesMachine(private.Log) {
		// A key that is named like a copy of the log is left out with it, and so leaves nothing to cover.
		v.view.Mounts = slices.DeleteFunc(v.view.Mounts, func(m sandbox.Mount) bool {
			return m.Source == os.DevNull && sandbox.IsCopyOfLog(m.Target, private.Log)
		})
		// A mount on the file itself would stay with the old one at a rotation.
		v.view.Mounts = append(v.view.Mounts, sandbox.Mount{Target: filepath.Dir(private.Log), WithoutLog: private.Log})
	}
}

// seesMachine reports whether the view so far has the machine's own file at a path.
func (v *viewer) seesMachine(path string) bool {
	in := v.enclosing(path)
	return in.Source == in.Target && !config.Within(path, "/dev/shm")
}

// enclosing returns the innermost mount that has path in it.
func (v *viewer) enclosing(path string) sandbox.Mount {
	in := sandbox.Mount{Target: "/", Source: "/"}
	for _, m := range v.view.Mounts {
		if config.Within(path, m.Target) && len(m.Target) > len(in.Target) {
			in = m
		}
	}
	return in
}
