package image

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/storage/build"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	maxSymlinks    = 40
	// nobody owns the files whose owner is past an image's ids, as in archives that npm packages bring along.
	nobody = 65534
	// slack is how many times a build's limits the layers may have together, since later ones replace and delete files.
	slack = 2
)

// node is a name in the tree. The names of one hard-linked file share its entry.
type node struct {
	entry    *build.Entry
	children map[string]*node
	// layer is the last one that wrote the name, or something below it. A whiteout hides only what earlier layers wrote.
	layer int
}

// tree is an image's file system, in memory but for the files' contents. Nothing in it is resolved against the machine's.
type tree struct {
	root     *node
	contents *spool
	limits   build.Limits
	layer    int
	// entries and bytes count all that the layers have had so far.
	entries int
	bytes   int64
}

func newTree(contents *spool, limits build.Limits) *tree {
	return &tree{root: impliedFolder(), contents: contents, limits: limits}
}

func impliedFolder() *node {
	return &node{entry: &build.Entry{Kind: build.Folder, Mode: 0o755, Modified: time.Unix(0, 0)}, children: map[string]*node{}}
}

func refuse(name, why string) error { return fmt.Errorf("the entry %.120q %s", name, why) }

// reserve counts a file's size before any of it is read.
func (t *tree) reserve(size int64) error {
	if size > t.limits.Bytes || (t.bytes+size)/slack > t.limits.Bytes {
		return t.limits.TooBig()
	}
	t.bytes += size
	return nil
}

func (t *tree) count() error {
	t.entries++
	if t.entries/slack > t.limits.Files {
		return t.limits.TooMany()
	}
	return nil
}

// inImage returns an entry's name as a clean relative path.
func inImage(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	switch {
	case config.Within(clean, ".."):
		return "", refuse(name, "escapes the image")
	case len(clean) > build.MaxPath:
		return "", build.PathTooLong(clean)
	}
	return clean, nil
}

func (t *tree) apply(header *tar.Header, content io.Reader) error {
	if err := t.count(); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := inImage(header.Name)
	if err != nil || name == "." {
		return err
	}
	base := path.Base(name)
	if strings.HasPrefix(base, whiteoutPrefix) {
		return t.whiteOut(name)
	}
	entry, err := t.entryOf(name, header, content)
	if err != nil {
		return err
	}
	parent, err := t.folder(path.Dir(name), true)
	if err != nil {
		return err
	}
	existing := parent.children[base]
	switch {
	case entry == nil:
		delete(parent.children, base)
	case entry.Kind == build.Folder && existing != nil && existing.children != nil:
		existing.entry, existing.layer = entry, t.layer
	default:
		made := &node{entry: entry, layer: t.layer}
		if entry.Kind == build.Folder {
			made.children = map[string]*node{}
		}
		// A name that is not copied keeps its whole extended header in memory.
		parent.children[strings.Clone(base)] = made
	}
	return nil
}

// entryOf returns nil for a device or a pipe, which a build cannot contain.
func (t *tree) entryOf(name string, header *tar.Header, content io.Reader) (e *build.Entry, err error) {
	e = &build.Entry{
		Mode: uint32(header.Mode) & 0o1777, UID: ownerID(header.Uid), GID: ownerID(header.Gid),
		Modified: time.Unix(header.ModTime.Unix(), int64(header.ModTime.Nanosecond())),
	}
	if e.Modified.IsZero() {
		e.Modified = time.Unix(0, 0)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		e.Kind, e.Mode = build.Folder, uint32(header.Mode)&0o7777
	case tar.TypeReg, tar.TypeGNUSparse:
		e.Kind = build.Plain
		e.Content, err = t.contents.add(content)
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > build.MaxPath {
			return nil, refuse(name, "is a symlink with an empty or over-long target")
		}
		e.Kind, e.Target, e.Mode = build.Symlink, strings.Clone(header.Linkname), 0o777
	case tar.TypeLink:
		return t.original(name, header.Linkname)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return nil, nil
	default:
		return nil, refuse(name, "is of a kind that no image has")
	}
	return e, err
}

func ownerID(id int) int {
	if id < 0 || id >= config.ImageIDs {
		return nobody
	}
	return id
}

// original returns the entry of which name is another hard link.
func (t *tree) original(name, target string) (*build.Entry, error) {
	target, err := inImage(target)
	if err != nil {
		return nil, refuse(name, "is a hard link that escapes the image")
	}
	parent, err := t.folder(path.Dir(target), false)
	if err != nil {
		return nil, err
	}
	if parent != nil {
		if found := parent.children[path.Base(target)]; found != nil && found.children == nil {
			return found.entry, nil
		}
	}
	return nil, refuse(name, "is a hard link to something that is not a file of the image")
}

// folder returns the folder at a path, following symlinks as a process in the image would.
// With create it makes the folders that are missing; without, it returns nil if there is none.
func (t *tree) folder(name string, create bool) (*node, error) {
	stack, rest := []*node{t.root}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part, at := rest[0], stack[len(stack)-1]
		rest = rest[1:]
		next := at.children[part]
		switch {
		case part == "" || part == ".":
		case part == "..":
			stack = stack[:max(1, len(stack)-1)]
		case next != nil && next.children != nil:
			stack = append(stack, next)
		case next != nil && next.entry.Kind == build.Symlink:
			links++
			if links > maxSymlinks {
				return nil, refuse(name, "is behind too many symlinks")
			}
			if path.IsAbs(next.entry.Target) {
				stack = stack[:1]
			}
			rest = append(strings.Split(next.entry.Target, "/"), rest...)
		case !create:
			return nil, nil
		case next != nil:
			return nil, refuse(name, "is used as a folder, but is a file")
		default:
			if err := t.count(); err != nil {
				return nil, err
			}
			next = impliedFolder()
			at.children[strings.Clone(part)] = next
			stack = append(stack, next)
		}
	}
	if create {
		for _, above := range stack {
			above.layer = t.layer
		}
	}
	return stack[len(stack)-1], nil
}

func (t *tree) whiteOut(name string) error {
	parent, err := t.folder(path.Dir(name), false)
	if parent == nil {
		return err
	}
	if base := path.Base(name); base != opaqueWhiteout {
		t.hide(parent, strings.TrimPrefix(base, whiteoutPrefix))
		return nil
	}
	for child := range parent.children {
		t.hide(parent, child)
	}
	return nil
}

// hide removes what earlier layers wrote at and below a name.
func (t *tree) hide(parent *node, name string) {
	hidden := parent.children[name]
	if hidden == nil || hidden.layer < t.layer {
		delete(parent.children, name)
		return
	}
	for child := range hidden.children {
		t.hide(hidden, child)
	}
}

// listing returns the tree as a build has it. Of a file's hard links, the first in order is the file.
func (t *tree) listing() (build.Listing, error) {
	entries := map[string]*build.Entry{}
	if err := t.root.collect("", entries); err != nil {
		return nil, err
	}
	if len(entries) > t.limits.Files {
		return nil, t.limits.TooMany()
	}
	files, first := make(build.Listing, len(entries)), map[*build.Entry]string{}
	var bytes int64
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		if original, linked := first[e]; linked && e.Kind == build.Plain {
			files[name] = build.Entry{Kind: build.HardLink, Target: original}
			continue
		}
		files[name], first[e] = *e, name
		bytes += e.Size
	}
	if bytes > t.limits.Bytes {
		return nil, t.limits.TooBig()
	}
	return files, nil
}

func (n *node) collect(prefix string, entries map[string]*build.Entry) error {
	for base, child := range n.children {
		name := prefix + base
		if len(name) > build.MaxPath {
			return build.PathTooLong(name)
		}
		if len(base) > build.MaxName {
			return refuse(name, "has a longer name than Linux allows")
		}
		entries[name] = child.entry
		if err := child.collect(name+"/", entries); err != nil {
			return err
		}
	}
	return nil
}
