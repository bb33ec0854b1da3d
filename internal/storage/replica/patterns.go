package replica

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"torpor/internal/storage/history"
)

// patterns are those of Options, relative to the root.
type patterns struct{ exclude, trailing, untouched []string }

func patternsOf(opts Options) patterns {
	p := patterns{exclude: rooted(append([]string{"~/.cache"}, opts.Exclude...)), trailing: rooted(opts.Trailing), untouched: rooted(opts.Untouched)}
	for i, pattern := range p.exclude {
		// With "dir/**/*" in place of "dir/**", dir itself is still saved: the app may expect it.
		if strings.HasSuffix(pattern, "/**") {
			p.exclude[i] += "/*"
		}
	}
	// As with exclude, what matches a folder matches all below it.
	for _, pattern := range p.trailing {
		p.trailing = append(p.trailing, pattern+"/**")
	}
	return p
}

func rooted(given []string) (patterns []string) {
	for _, pattern := range given {
		top := history.DataFolder
		if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
			top, pattern = history.HomeFolder, rest
		}
		patterns = append(patterns, top+"/"+pattern)
	}
	return patterns
}

// excludes never parts a database from its journal, which may contain its newest commits.
func (p patterns) excludes(name string) bool {
	if !strings.Contains(name, "/") {
		return !slices.Contains(history.SavedFolders, name)
	}
	base, _ := splitSidecar(name)
	return matchesAny(p.exclude, base)
}

func (p patterns) trails(name string) bool {
	base, _ := splitSidecar(name)
	return matchesAny(p.trailing, base)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}

// Shown returns a path as users write it in a pattern.
func Shown(name string) string {
	top, rest, _ := strings.Cut(name, "/")
	if top == history.HomeFolder {
		return path.Join("~", rest)
	}
	return path.Clean(rest)
}
