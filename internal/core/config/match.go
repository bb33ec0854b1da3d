package config

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// IsQuiet reports whether a request's decoded path is in quiet_paths.
// Only an entry with a star is a pattern, so a plain path may contain brackets and braces.
func (c *Config) IsQuiet(requested string) bool {
	for _, entry := range c.QuietPaths {
		decoded, _ := url.PathUnescape(entry) // the parser has checked it
		if entry == requested || decoded == requested {
			return true
		}
		if strings.Contains(entry, "*") && matches(path.Clean(decoded), path.Clean(requested)) {
			return true
		}
	}
	return false
}

// Denies reports whether a request's decoded path is in [edge] deny. Some apps
// resolve dot segments and some route by what precedes them, so both readings count.
func (c *Config) Denies(requested string) bool {
	if len(c.Edge.Deny) == 0 {
		return false
	}
	resolved := path.Clean(requested)
	if c.denies(resolved) {
		return true
	}
	if resolved == requested {
		return false
	}
	segments := strings.FieldsFunc(requested, func(r rune) bool { return r == '/' })
	segments = slices.DeleteFunc(segments, func(segment string) bool { return segment == "." })
	return c.denies("/" + strings.Join(segments, "/"))
}

func (c *Config) denies(requested string) bool {
	return slices.ContainsFunc(c.Edge.Deny, func(pattern string) bool { return matches(pattern, requested) })
}

func matches(pattern, requested string) bool {
	matched, _ := doublestar.Match(pattern, requested) // a malformed pattern matches nothing
	return matched
}

// StaticFile returns the [static] folder that a request reads from, and the name that it asks for there.
// A path with dot segments, doubled slashes or a final slash names no file.
func (c *Config) StaticFile(method, requested string) (folder, name string, found bool) {
	if len(c.Static) == 0 || method != "GET" && method != "HEAD" {
		return "", "", false
	}
	for _, static := range c.Static {
		if requested != static.Prefix && Within(requested, static.Prefix) {
			name = strings.TrimPrefix(requested[len(static.Prefix):], "/")
			return static.Folder, name, path.Clean(requested) == requested
		}
	}
	return "", "", false
}

// MayNeedNoApp reports whether the host's node may answer a request itself, with a file or a denial.
func (c *Config) MayNeedNoApp(method, requested string) bool {
	_, _, static := c.StaticFile(method, requested)
	return static || c.Denies(requested)
}
