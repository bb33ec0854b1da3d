package build

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// configureEdge checks the [static] folders against the build, and reads the [pages] into cfg.
func (m *Manifest) configureEdge(cfg *config.Config, open opener) error {
	for _, static := range cfg.Static {
		if err := m.checkStatic(static.Folder, cfg); err != nil {
			return fault.New(fault.InvalidBuild, "%s: [static] %.80q: the folder %.120q %w", config.FileName, static.Prefix, static.Folder, err)
		}
	}
	for _, page := range []*config.Page{&cfg.Pages.Stopped, &cfg.Pages.Failed} {
		if page.File == "" {
			continue
		}
		if err := m.readPage(page, open); err != nil {
			return fault.New(fault.InvalidBuild, "%s: [pages]: the file %.120q %w", config.FileName, page.File, err)
		}
	}
	return nil
}

// findPath follows the symlinks of a path, which is in the image if it is absolute.
func (m *Manifest) findPath(written string) (location, Entry, error) {
	at, files := location{inImage: path.IsAbs(written)}, m.Files
	if at.inImage {
		if m.Image == nil {
			return at, Entry{}, errors.New("is absolute, and the app has no image; write its path in the build")
		}
		files = m.Image.Files
	}
	var where place
	at.name, where = files.follow(written, at.inImage)
	switch {
	case where == outside:
		return at, Entry{}, errors.New("leaves the build by a symlink; copy it into the build")
	case where == nowhere && at.inImage:
		return at, Entry{}, errors.New("does not exist in the image")
	case where == nowhere:
		return at, Entry{}, fmt.Errorf("does not exist in the build; make it first, correct the path, or keep it with %s", ignoreFile)
	case at.name == ".":
		return at, Entry{Kind: Folder}, nil
	}
	return at, files[at.name], nil
}

// spellings returns a path as it is written, and as it is without symlinks.
func (m *Manifest) spellings(written string) []string {
	at, _, err := m.findPath(written)
	switch {
	case err != nil && path.Dir(written) != written:
		// A writable folder need not exist, but the way to it may have a symlink.
		return []string{written, path.Join(m.spellings(path.Dir(written))[1], path.Base(written))}
	case err != nil:
		return []string{written, written}
	case at.inImage:
		return []string{written, path.Join("/", at.name)}
	}
	return []string{written, at.name}
}

func (m *Manifest) checkStatic(folder string, cfg *config.Config) error {
	_, entry, err := m.findPath(folder)
	if err != nil {
		return err
	}
	if entry.Kind != Folder {
		return errors.New("is a file; name the folder that contains it")
	}
	served := m.spellings(folder)
	for _, writable := range slices.Concat(cfg.Data.Paths, cfg.Data.Scratch, cfg.Image.Volumes) {
		if overlap(served, m.spellings(writable)) {
			return fmt.Errorf("overlaps %.120q, which the app writes to, and the edge serves only the build's own files; name a folder beside it", writable)
		}
	}
	return nil
}

func overlap(these, those []string) bool {
	return slices.ContainsFunc(these, func(a string) bool {
		return slices.ContainsFunc(those, func(b string) bool { return config.Within(a, b) || config.Within(b, a) })
	})
}

func (m *Manifest) readPage(page *config.Page, open opener) error {
	at, entry, err := m.findPath(page.File)
	if err != nil {
		return err
	}
	if entry.Kind == Folder {
		return errors.New("is a folder")
	}
	raw, err := open.readStart(at, config.MaxPage+1)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	page.HTML, err = config.DecodePage(raw)
	return err
}
