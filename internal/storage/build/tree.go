package build

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"torpor/internal/core/fault"
)

// opener opens one of a build's files.
type opener func(location) (io.ReadCloser, error)

// tree is where a build's files are on this machine.
type tree struct{ folder, image string }

// path cleans nothing, since a manifest's paths are clean.
func (t tree) path(at location) string {
	if at.inImage {
		return t.image + "/" + at.name
	}
	return t.folder + "/" + at.name
}

func (t tree) open(at location) (io.ReadCloser, error) { return openFile(t.path(at)) }

func (open opener) readStart(at location, limit int64) ([]byte, error) {
	f, err := open(at)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, limit))
}

func readStart(open func(string) (*os.File, error), path string, limit int64) ([]byte, error) {
	return opener(func(location) (io.ReadCloser, error) { return open(path) }).readStart(location{}, limit)
}

// errChanged says that a file no longer has the content that its manifest gives.
var errChanged = errors.New("changed")

// copyUnchanged writes at most want.Size bytes. If they were not that content, its error has errChanged.
func (open opener) copyUnchanged(w io.Writer, at location, want Content, buf []byte) error {
	changed := func() error {
		return fault.New(fault.InvalidBuild, "%q %w while the build was being sent; stop whatever writes to the folder, and deploy again", at.name, errChanged)
	}
	f, err := open(at)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) {
		return changed()
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	got, err := CopyHashed(w, io.LimitReader(f, want.Size), buf)
	if err != nil {
		return err
	}
	if more, _ := f.Read(buf[:1]); more > 0 || got != want {
		return changed()
	}
	return nil
}
