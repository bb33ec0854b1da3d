package build

import (
	"errors"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/untar"
)

// unpack writes an archive into an empty folder, and lists what it wrote.
func (l listing) unpack(root *os.Root, r io.Reader, limits Limits) error {
	rules := untar.Rules{
		Code: fault.InvalidBuild, MaxPath: maxPath, MaxFiles: limits.Files, MaxBytes: limits.Bytes,
		TooMany: fault.New(fault.TooLarge, "the build has more than %d files and folders; remove some, or raise the node's --max-build-files", limits.Files),
		TooBig:  fault.New(fault.TooLarge, "the build is larger than %s; make it smaller, or raise the node's --max-build-size", humanize.IBytes(uint64(limits.Bytes))),
	}
	buf := make([]byte, copyBuffer)
	err := untar.Walk(r, rules, func(e untar.Entry) error {
		if e.Name == ".git" {
			return rules.Refuse(e.Name, "is never part of a build")
		}
		if e.Name == config.FileName && e.Size > limits.Config {
			return limits.configTooLarge()
		}
		switch e.Kind {
		case untar.Folder:
			return l.mkdir(root, e.Name)
		case untar.File:
			return l.write(root, e, buf)
		case untar.Symlink:
			l[e.Name] = entry{kind: symlink, target: e.Target}
			return root.Symlink(e.Target, e.Name)
		case untar.HardLink:
			l[e.Name] = l[e.Target]
			return root.Link(e.Target, e.Name)
		case untar.FolderAgain: // a build keeps no folder's mode or time
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Where a symlink leads is known only now.
	if name, _ := l.resolve(config.FileName); l[name].size > limits.Config {
		return limits.configTooLarge()
	}
	return nil
}

func (l Limits) configTooLarge() error {
	return fault.New(fault.TooLarge, "%s is larger than %s; make it smaller, or raise the node's --max-config-size", config.FileName, humanize.IBytes(uint64(l.Config)))
}

func (l listing) mkdir(root *os.Root, name string) error {
	e := entry{kind: folder}
	l[name] = e
	if err := root.Mkdir(name, e.mode()); err != nil {
		return err
	}
	return root.Chmod(name, e.mode())
}

func (l listing) write(root *os.Root, file untar.Entry, buf []byte) error {
	e := entry{kind: fileKind(file.Mode)}
	f, err := root.OpenFile(file.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode())
	if err != nil {
		return err
	}
	e.size, e.hash, err = copyHashed(f, file.Content, buf)
	l[file.Name] = e
	// The umask may have narrowed the mode.
	return errors.Join(err, f.Chmod(e.mode()), f.Close())
}
