package build

import (
	"bufio"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"torpor/messages/stored"
)

// maxDonors is how many of an app's builds a draft searches for its contents.
const maxDonors = 4

// donor is a build in the cache that may have a draft's contents.
type donor struct {
	id        string
	installed time.Time
}

// donors returns an app's latest builds, newest first. Another app's are never used,
// since anyone can put the hash of a file that is not theirs in a manifest.
func (c *Cache) donors(app string) []donor {
	entries, _ := os.ReadDir(c.dir) // without donors, a draft lacks more
	var found []donor
	for _, item := range entries {
		id, isManifest := strings.CutSuffix(item.Name(), manifestSuffix)
		if !isManifest || c.appOf(id) != app {
			continue
		}
		if info, err := item.Info(); err == nil {
			found = append(found, donor{id, info.ModTime()})
		}
	}
	slices.SortFunc(found, func(a, b donor) int { return b.installed.Compare(a.installed) })
	return found[:min(len(found), maxDonors)]
}

// appOf returns nothing for a build without a manifest.
func (c *Cache) appOf(id string) string {
	f, err := os.Open(c.Path(id) + manifestSuffix)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	var head stored.BuildHead
	if readMessage(bufio.NewReader(f), &head, maxHead) != nil {
		return ""
	}
	return head.App
}

// findDonors also returns the manifest of the newest, or nil if it has none.
func (c *Cache) findDonors(app string) (donors []donor, latest *Manifest) {
	donors = c.donors(app)
	if len(donors) > 0 {
		latest, _ = c.readManifest(donors[0].id) // without it, a draft lacks more
	}
	return donors, latest
}

// reuse makes those of the files that donors have, and notes the others as lacking.
// A donor may be damaged, or swept meanwhile, which only leaves more lacking.
func (d *Draft) reuse(files []location, donors []donor, latest *Manifest) error {
	if latest != nil {
		files = d.linkUnchanged(files, donors[0], latest)
	}
	for _, at := range files {
		content := d.manifest.entry(at).Content
		if d.lacking[content] == nil {
			d.order = append(d.order, content)
		}
		d.lacking[content] = append(d.lacking[content], at)
	}
	if err := d.Add(noContent, strings.NewReader("")); err != nil {
		return err
	}
	for i, from := range donors {
		if len(d.lacking) == 0 {
			break
		}
		m := latest
		if i > 0 {
			m, _ = d.cache.readManifest(from.id)
		}
		if m != nil {
			d.copyFrom(treeAt(d.cache.Path(from.id)), m)
		}
	}
	return nil
}

// linkUnchanged makes a hard link to each file that the latest build has in the same place, and returns the others.
// Links go to no older build: a file that changes back must get a later time, or browsers would keep what they have cached.
func (d *Draft) linkUnchanged(files []location, from donor, m *Manifest) (others []location) {
	source, linked := treeAt(d.cache.Path(from.id)), make([]bool, len(files))
	_ = inParallel(len(files), func(i int, _ []byte) error {
		at := files[i]
		e := d.manifest.entry(at)
		if m.entry(at) == e && d.cache.untouched(source.path(at), at, e, from.installed) {
			linked[i] = os.Link(source.path(at), d.tree.path(at)) == nil
		}
		return nil
	})
	for i, at := range files {
		if !linked[i] {
			others = append(others, at)
		}
	}
	return others
}

// untouched reports whether a file looks as it did when its build was installed. An app that shares the daemon's user can write to it.
func (c *Cache) untouched(path string, at location, e Entry, installed time.Time) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != e.Size {
		return false
	}
	sameTime := info.ModTime().Equal(e.Modified) || e.Modified.IsZero() && !info.ModTime().After(installed)
	return sameTime && uint32(info.Mode().Perm()) == c.modeOf(at, e)&0o777
}

func (d *Draft) copyFrom(source tree, m *Manifest) {
	has := m.locate()
	for _, content := range d.Lacking() {
		at, found := has[content]
		if !found {
			continue
		}
		if f, err := source.open(at); err == nil {
			_ = d.Add(content, f)
			_ = f.Close()
		}
	}
}

// Contents returns a function that writes one of the contents of a build in the cache, whose manifest is m.
// The function is not safe for concurrent use.
func (c *Cache) Contents(id string, m *Manifest) func(Content, io.Writer) error {
	files, buf := m.locate(), make([]byte, copyBuffer)
	return func(content Content, w io.Writer) error {
		return changedOnDisk(id, opener(treeAt(c.Path(id)).open).copyUnchanged(w, files[content], content, buf))
	}
}
