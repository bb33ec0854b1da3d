package build

import (
	"errors"
	"io"
	"os"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/untar"
)

// unpack fills the draft's folder and its manifest from an archive.
func (d *Draft) unpack(archive io.Reader) error {
	root, err := os.OpenRoot(d.tree.folder)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := d.manifest.Files.unpack(root, archive, d.cache.limits); err != nil {
		return err
	}
	if got := d.manifest.ID(); got != d.id {
		return fault.New(fault.InvalidBuild, "the archive contains build %s, not %s; deploy again", got, d.id)
	}
	cfg, err := d.manifest.readConfig(d.tree.open)
	d.manifest.App = cfg.Name
	return err
}

// unpack writes an archive into an empty folder, and lists what it wrote.
func (l Listing) unpack(root *os.Root, r io.Reader, limits Limits) error {
	rules := untar.Rules{
		Code: fault.InvalidBuild, MaxPath: MaxPath, MaxFiles: limits.Files, MaxBytes: limits.Bytes,
		TooMany: limits.TooMany(), TooBig: limits.TooBig(),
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
			l[e.Name] = Entry{Kind: Symlink, Target: e.Target}
			return root.Symlink(e.Target, e.Name)
		case untar.HardLink:
			l[e.Name] = l[e.Target]
			return root.Link(e.Target, e.Name)
		case untar.FolderAgain, untar.Top: // a build keeps no folder's mode or time
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Where a symlink leads is known only now.
	return limits.checkConfig(l)
}

func (l Listing) mkdir(root *os.Root, name string) error {
	e := Entry{Kind: Folder}
	l[name] = e
	if err := root.Mkdir(name, e.mode()); err != nil {
		return err
	}
	return root.Chmod(name, e.mode())
}

func (l Listing) write(root *os.Root, file untar.Entry, buf []byte) error {
	e := Entry{Kind: fileKind(file.Mode)}
	f, err := root.OpenFile(file.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode())
	if err != nil {
		return err
	}
	e.Content, err = CopyHashed(f, file.Content, buf)
	l[file.Name] = e
	// The umask may have narrowed the mode.
	return errors.Join(err, f.Chmod(e.mode()), f.Close())
}
