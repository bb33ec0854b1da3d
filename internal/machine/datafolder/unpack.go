package datafolder

import (
	"cmp"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/fault"
	"torpor/internal/machine/untar"
)

const maxPath = 4095

// Limits bound what an archive may unpack to. A zero field has its default.
type Limits struct {
	Bytes int64
	Files int // files, folders and links
}

// DefaultLimits are a node's limits on an import.
var DefaultLimits = Limits{Bytes: 64 << 30, Files: 1_000_000}

// Unpack writes a tar or a gzipped tar into dir, which must be empty or absent.
// It keeps permission bits, times and extended attributes, and makes holes of runs of zeros.
// It syncs nothing, and after a failure the caller removes what is left in dir.
func Unpack(r io.Reader, dir string, limits Limits) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	folders := map[string]untar.Entry{}
	buf := make([]byte, copyBuffer)
	err = untar.Walk(r, limits.rules(), func(e untar.Entry) error {
		switch e.Kind {
		case untar.Folder:
			folders[e.Name] = e
			if err := root.Mkdir(e.Name, 0o700); err != nil {
				return err
			}
			return setXattrs(root, e)
		case untar.FolderAgain:
			folders[e.Name] = e
			return setXattrs(root, e)
		case untar.Top:
			return setXattrs(root, e)
		case untar.File:
			return writeFile(root, e, buf)
		case untar.Symlink:
			if err := root.Symlink(e.Target, e.Name); err != nil {
				return err
			}
			return setTime(root, e.Name, e.ModTime)
		case untar.HardLink:
			return root.Link(e.Target, e.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Folders come last and deepest first, since filling one changes its time
	// and its mode may forbid further changes.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		if err := setTimeAndMode(root, folders[name]); err != nil {
			return err
		}
	}
	return nil
}

func (l Limits) rules() untar.Rules {
	files, bytes := cmp.Or(l.Files, DefaultLimits.Files), cmp.Or(l.Bytes, DefaultLimits.Bytes)
	return untar.Rules{
		Code: fault.Invalid, MaxPath: maxPath, MaxFiles: files, MaxBytes: bytes, Xattrs: true,
		TooMany: fault.New(fault.TooLarge, "the import has more than %d files and folders; remove some, or raise the node's --max-import-files", files),
		TooBig:  fault.New(fault.TooLarge, "the import is larger than %s; make it smaller, or raise the node's --max-import-size", humanize.IBytes(uint64(bytes))),
	}
}
