package replica

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"torpor/internal/machine/hostdir"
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

// spellings has the prefix with which users write a path in each folder. The last one fits any pattern.
var spellings = []struct{ prefix, folder string }{
	{"~/", history.HomeFolder},
	{"/", hostdir.PathsRoot},
	{"./", hostdir.PathsBuild},
	{"", history.DataFolder},
}

func rooted(given []string) (patterns []string) {
	for _, pattern := range given {
		for _, s := range spellings {
			if rest, found := strings.CutPrefix(pattern, s.prefix); found {
				patterns = append(patterns, s.folder+"/"+rest)
				break
			}
		}
	}
	return patterns
}

// Shown returns a path as users write it in a pattern. One that no pattern can name is spelled as in an export.
func Shown(name string) string {
	for _, s := range spellings {
		if name == s.folder {
			return cmp.Or(s.prefix, ".")
		}
		if rest, found := strings.CutPrefix(name, s.folder+"/"); found {
			return s.prefix + rest
		}
	}
	return path.Join(".torpor", name)
}
