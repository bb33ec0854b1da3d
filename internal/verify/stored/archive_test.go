package stored

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/verify/rig"
)

// pack keeps modes and exact times, by which a node judges a host's folder. It replaces no archive.
func pack(t *testing.T, dir, archive string) {
	t.Helper()
	file, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	rig.Must(t, err)
	zipped := gzip.NewWriter(file)
	out := tar.NewWriter(zipped)
	rig.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		rig.Must(t, err)
		header := &tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
		var content []byte
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = os.Readlink(filepath.Join(dir, name))
		case !info.IsDir():
			content, err = os.ReadFile(filepath.Join(dir, name))
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		rig.Must(t, errors.Join(err, out.WriteHeader(header)))
		_, err = out.Write(content)
		return err
	}))
	rig.Must(t, errors.Join(out.Close(), zipped.Close(), file.Close()))
}

// unpack shares no code with Torpor, whose changes must not reach the archives.
func unpack(t *testing.T, archive string) (dir string) {
	t.Helper()
	dir = rig.Dir(t)
	file, err := os.Open(archive)
	rig.Must(t, err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	rig.Must(t, err)
	var made []*tar.Header
	for in := tar.NewReader(unzipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		rig.Must(t, err)
		content, err := io.ReadAll(in)
		rig.Must(t, err)
		header.Name = filepath.Join(dir, header.Name)
		switch header.Typeflag {
		case tar.TypeSymlink:
			rig.Must(t, os.Symlink(header.Linkname, header.Name))
			continue
		case tar.TypeDir:
			rig.Must(t, os.Mkdir(header.Name, 0o700))
		default:
			rig.Must(t, rig.WriteProgram(header.Name, content))
		}
		made = append(made, header)
	}
	// A folder comes after what is in it, since it may be read-only.
	for _, header := range slices.Backward(made) {
		rig.Must(t, errors.Join(os.Chmod(header.Name, header.FileInfo().Mode()), os.Chtimes(header.Name, header.ModTime, header.ModTime)))
	}
	return dir
}
