package build

import (
	"path"
	"strings"
)

// place says where a path leads.
type place int

const (
	nowhere place = iota
	inside
	outside
)

// resolve follows a path's symlinks through the listing alone, so it gives one
// answer on every machine and never looks outside the build.
func (l Listing) resolve(name string) (string, place) { return l.follow(name, false) }

// resolveAsRoot is resolve for an image, in which an absolute target starts at the top and nothing leads outside.
func (l Listing) resolveAsRoot(name string) (string, place) { return l.follow(name, true) }

func (l Listing) follow(name string, isRoot bool) (string, place) {
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		if at != "." && l[at].Kind != Folder {
			return "", nowhere
		}
		next := path.Join(at, part)
		e, exists := l[next]
		switch {
		case !isRoot && (next == ".." || path.IsAbs(e.Target)):
			return "", outside
		case next == "..":
		case !exists && next != ".", links > 40:
			return "", nowhere
		case e.Kind == Symlink:
			links++
			if path.IsAbs(e.Target) {
				at = "."
			}
			rest = append(strings.Split(e.Target, "/"), rest...)
		default:
			at = next
		}
	}
	return at, inside
}
