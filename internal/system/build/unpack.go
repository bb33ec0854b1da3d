package build

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/fault"
)

// unpacker writes an archive into an empty folder. It makes each entry once,
// and only in a folder that it made itself.
type unpacker struct {
	root    *os.Root
	limits  Limits
	listing listing
	bytes   int64
	buf     []byte
}

func (l listing) unpack(root *os.Root, r io.Reader, limits Limits) error {
	zipped, err := gzip.NewReader(bufio.NewReaderSize(r, copyBuffer))
	if err != nil {
		return damaged(err)
	}
	u := unpacker{root: root, limits: limits, listing: l, buf: make([]byte, copyBuffer)}
	archive := tar.NewReader(zipped)
	for first := true; ; first = false {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return damaged(err)
		}
		if first && header.Typeflag == tar.TypeDir && path.Clean(header.Name) == "." {
			continue
		}
		if err := u.add(header, upload{archive}); err != nil {
			return err
		}
	}
	// Reading past the padding checks gzip's sum, and lets the sender finish.
	_, err = io.Copy(io.Discard, io.LimitReader(upload{zipped}, 1<<20))
	return err
}

// upload tells the sender's failures apart from those of the node's disk.
type upload struct{ r io.Reader }

func (u upload) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func damaged(err error) error {
	if fault.CodeOf(err) != fault.Internal {
		return err
	}
	return fault.New(fault.InvalidBuild, "the archive is cut short, damaged, or not a gzipped tar (%w); send it again", err)
}

func refuse(name, why string) error {
	return fault.New(fault.InvalidBuild, "the archive is refused: %.200q %s", name, why)
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch top, _, _ := strings.Cut(name, "/"); {
	case len(name) > maxPath:
		return pathTooLong(name)
	case path.IsAbs(name) || name == "." || slices.Contains(strings.Split(header.Name, "/"), ".."):
		return refuse(header.Name, "escapes the build's folder")
	case top == ".git":
		return refuse(name, "is never part of a build")
	}
	if err := u.admit(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.mkdir(name)
	case tar.TypeReg:
		return u.write(name, entry{kind: fileKind(fs.FileMode(header.Mode)), size: header.Size}, content)
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > maxPath {
			return refuse(name, "is a symlink with an empty or over-long target")
		}
		u.listing[name] = entry{kind: symlink, target: header.Linkname}
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		original := path.Clean(header.Linkname)
		e := u.listing[original]
		if !e.isFile() {
			return refuse(name, "is a hard link to something that is not a file of the build")
		}
		if err := u.spend(e.size); err != nil {
			return err
		}
		u.listing[name] = e
		return u.root.Link(original, name)
	default:
		return refuse(name, "is not a file, a folder or a symlink")
	}
}

// admit checks that name may be made, and makes the folders above it.
func (u *unpacker) admit(name string) error {
	if _, taken := u.listing[name]; taken {
		return refuse(name, "appears twice, or after its own content")
	}
	if parent := path.Dir(name); parent != "." {
		if e, known := u.listing[parent]; !known {
			if err := u.admit(parent); err != nil {
				return err
			}
			if err := u.mkdir(parent); err != nil {
				return err
			}
		} else if e.kind != folder {
			return refuse(name, "would be written through a symlink or a file")
		}
	}
	if len(u.listing) >= u.limits.Files {
		return fault.New(fault.TooLarge, "the build has more than %d files and folders; remove some, or raise the node's --max-build-files", u.limits.Files)
	}
	return nil
}

func (u *unpacker) spend(size int64) error {
	if size > u.limits.Bytes-u.bytes {
		return fault.New(fault.TooLarge, "the build is larger than %s; make it smaller, or raise the node's --max-build-size", humanize.IBytes(uint64(u.limits.Bytes)))
	}
	u.bytes += size
	return nil
}

func (u *unpacker) mkdir(name string) error {
	e := entry{kind: folder}
	u.listing[name] = e
	if err := u.root.Mkdir(name, e.mode()); err != nil {
		return err
	}
	return u.root.Chmod(name, e.mode())
}

func (u *unpacker) write(name string, e entry, content io.Reader) error {
	if err := u.spend(e.size); err != nil {
		return err
	}
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode())
	if err != nil {
		return err
	}
	_, e.hash, err = copyHashed(f, content, u.buf)
	u.listing[name] = e
	// The umask may have narrowed the mode.
	return errors.Join(err, f.Chmod(e.mode()), f.Close())
}
