package history

import (
	"torpor/internal/machine/disk"
)

// findContent returns the item that has the content of the entry at a path, which for a hard link is another.
func (p *Point) findContent(path string) *item {
	it := p.find(path)
	if it != nil && it.Link != "" {
		return p.find(it.Link)
	}
	return it
}

// content is findContent during a replay. It returns nil unless there is such a file.
func (m manifest) content(path string) *item {
	it := m[path]
	if it != nil && it.Link != "" {
		it = m[it.Link]
	}
	if it == nil || it.Kind != File || it.Link != "" {
		return nil
	}
	return it
}

// countLinks notes how many of its other names each file of the copy has already.
func (b *bringing) countLinks(items []*item) {
	for _, it := range items {
		if it.Link == "" {
			continue
		}
		// A name that cannot be reached is not counted, and its file is then made anew.
		if _, linked, _ := b.isLinked(it); linked {
			b.links[it.Link]++
		}
	}
}

// isLinked reports whether a hard link is in place, and returns the stamp of the file that it must name.
func (b *bringing) isLinked(it *item) (file disk.Stamp, linked bool, err error) {
	original, found, err := b.folders.lstat(it.Link)
	if !found {
		return disk.Stamp{}, false, err
	}
	stat, found, err := b.folders.lstat(it.Path)
	return disk.StampOf(&original), found && stat.Ino == original.Ino && stat.Dev == original.Dev, err
}

// makeLinks gives the files, which are whole by now, their other names.
func (b *bringing) makeLinks(items []*item) error {
	for _, it := range items {
		if it.Link == "" {
			continue
		}
		if err := b.canceled(); err != nil {
			return err
		}
		if err := b.makeLink(it); err != nil {
			return err
		}
		b.known[it.Path] = b.known[it.Link]
	}
	return nil
}

func (b *bringing) makeLink(it *item) error {
	before, linked, err := b.isLinked(it)
	if err != nil || linked {
		return err
	}
	if err := b.remove(it.Path); err != nil {
		return err
	}
	if err := b.folders.link(it.Link, it.Path); err != nil {
		return err
	}
	// A new name moves the file's stamp, and changes nothing else that is known of it.
	after, _, err := b.folders.lstat(it.Path)
	if known := b.known[it.Link]; err == nil && known.Stamp == before {
		known.Stamp = disk.StampOf(&after)
	}
	return err
}
