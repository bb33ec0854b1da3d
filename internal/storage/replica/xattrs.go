package replica

import (
	"errors"
	"io/fs"
	"os"

	"torpor/internal/machine/xattr"
)

// readXattrs returns the extended attributes of a file or a folder that is open, if the host has room for them.
func (r *Replica) readXattrs(name string, source *os.File) (xattr.Set, error) {
	found, err := xattr.Read(source)
	if err == nil {
		err = r.roomForXattrs(name, found)
	}
	return found, err
}

func (r *Replica) roomForXattrs(name string, next xattr.Set) error {
	growth := len(next) - len(r.files[name].savedXattrs())
	if growth > 0 && r.xattrBytes+growth > xattr.MaxTotal {
		return xattr.ErrTooMany
	}
	return nil
}

// xattrsAt is readXattrs for a path. It opens the path only if that has any attributes.
func (r *Replica) xattrsAt(name string) (xattr.Set, error) {
	present, err := xattr.Present(r.opts.Root + "/" + name)
	if err != nil || !present {
		return "", err
	}
	source, err := r.openFile(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	return r.readXattrs(name, source)
}

// keptXattrs reports whether a path still has its saved attributes, as far as they can be read.
func (r *Replica) keptXattrs(name string, f *file) bool {
	if f.xattrs == "" {
		return true
	}
	found, err := r.xattrsAt(name)
	return errors.Is(err, fs.ErrPermission) || err == nil && found == f.xattrs
}

func (f *file) savedXattrs() xattr.Set {
	if f == nil {
		return ""
	}
	return f.xattrs
}
