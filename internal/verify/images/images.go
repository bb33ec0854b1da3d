// Package images makes container images for tests, and serves them from a registry on loopback.
package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// File is one entry of a layer. With no Type it is a regular file.
type File struct {
	Name string
	Type byte // as in archive/tar
	// Text is the content, unless From names a file of this machine that has it.
	Text, From string
	Target     string
	// Mode is 0o644 by default, and 0o755 for a folder.
	Mode     int64
	UID, GID int
	// Modified is a fixed time by default.
	Modified time.Time
}

// Layer is its entries, in order.
type Layer []File

// Image describes an image. Ports are like "80/tcp", and Architecture is this machine's by default.
type Image struct {
	Layers                    []Layer
	Entrypoint, Cmd, Env      []string
	WorkDir, User, StopSignal string
	Ports, Volumes            []string
	Architecture              string
}

// Folder returns a folder's entry.
func Folder(name string) File { return File{Name: name, Type: tar.TypeDir} }

// Symlink returns a symlink's entry.
func Symlink(name, target string) File {
	return File{Name: name, Type: tar.TypeSymlink, Target: target}
}

// HardLink returns a hard link's entry.
func HardLink(name, target string) File { return File{Name: name, Type: tar.TypeLink, Target: target} }

// Program returns the entry of an executable that is copied from this machine.
func Program(name, from string) File { return File{Name: name, From: from, Mode: 0o755} }

// Tree returns a layer that has the content of dir at the given path, with its modes and times, and owned by root.
func Tree(t testing.TB, dir, at string) (layer Layer) {
	t.Helper()
	must(t, filepath.Walk(dir, func(from string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		relative, err := filepath.Rel(dir, from)
		f := File{Name: path.Join(".", at, relative), Mode: int64(info.Mode().Perm()), Modified: info.ModTime()}
		if info.Mode()&fs.ModeSticky != 0 {
			f.Mode |= 0o1000
		}
		switch {
		case info.IsDir():
			f.Type = tar.TypeDir
		case info.Mode().IsRegular():
			f.From = from
		case info.Mode()&fs.ModeSymlink != 0:
			f.Type = tar.TypeSymlink
			f.Target, err = os.Readlink(from)
		default:
			return err
		}
		layer = append(layer, f)
		return err
	}))
	return layer
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WriteTar writes the layer as a plain tar.
func (l Layer) WriteTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, f := range l {
		header := &tar.Header{
			Name: f.Name, Typeflag: cmp.Or(f.Type, tar.TypeReg), Linkname: f.Target, Mode: cmp.Or(f.Mode, 0o644),
			Uid: f.UID, Gid: f.GID, ModTime: cmp.Or(f.Modified, time.Unix(1_700_000_000, 0)).Truncate(time.Second),
		}
		if f.Type == tar.TypeDir {
			header.Mode = cmp.Or(f.Mode, 0o755)
		}
		content := []byte(f.Text)
		if f.From != "" {
			var err error
			content, err = os.ReadFile(f.From)
			if err != nil {
				return err
			}
		}
		header.Size = int64(len(content))
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (l Layer) pack(t testing.TB) v1.Layer {
	t.Helper()
	var packed bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	must(t, err)
	must(t, errors.Join(l.WriteTar(zipped), zipped.Close()))
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	must(t, err)
	return layer
}

func set(items []string) map[string]struct{} {
	members := map[string]struct{}{}
	for _, item := range items {
		members[item] = struct{}{}
	}
	return members
}

func (i Image) platform() *v1.Platform {
	return &v1.Platform{OS: "linux", Architecture: cmp.Or(i.Architecture, runtime.GOARCH)}
}

func (i Image) assemble(t testing.TB) v1.Image {
	t.Helper()
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: i.platform().Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: i.Entrypoint, Cmd: i.Cmd, Env: i.Env, WorkingDir: i.WorkDir, User: i.User, StopSignal: i.StopSignal,
			ExposedPorts: set(i.Ports), Volumes: set(i.Volumes),
		},
	})
	must(t, err)
	for _, layer := range i.Layers {
		image, err = mutate.AppendLayers(image, layer.pack(t))
		must(t, err)
	}
	return image
}

// WriteLayout adds the image, under a name, to a folder in the OCI layout, which it makes if need be.
func (i Image) WriteLayout(t testing.TB, dir, imageName string) {
	t.Helper()
	folder, err := layout.FromPath(dir)
	if err != nil {
		folder, err = layout.Write(dir, empty.Index)
	}
	must(t, err)
	must(t, folder.AppendImage(i.assemble(t), layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": imageName})))
}

// WriteArchive writes the image to a file, as docker save does.
func (i Image) WriteArchive(t testing.TB, file string) {
	t.Helper()
	must(t, tarball.WriteToFile(file, name.MustParseReference("example.invalid/app:latest"), i.assemble(t)))
}
