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
func (l listing) resolve(name string) (string, place) {
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		if at != "." && l[at].kind != folder {
			return "", nowhere
		}
		next := path.Join(at, part)
		e, exists := l[next]
		switch {
		case next == "..", path.IsAbs(e.target):
			return "", outside
		case !exists && next != ".", links > 40:
			return "", nowhere
		case e.kind == symlink:
			links++
			rest = append(strings.Split(e.target, "/"), rest...)
		default:
			at = next
		}
	}
	return at, inside
}
