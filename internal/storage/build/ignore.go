package build

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

const (
	ignoreFile    = ".torporignore"
	maxIgnoreFile = 1 << 20
)

// The rules that are not an ignore file.
const (
	// ByDefault leaves out .env files and every .git.
	ByDefault = "default"
	// AsImage leaves out the archive or the folder from which the image is read.
	AsImage = "image"
)

// LeftOut is a file, or a folder with all its content, that is not in a build.
type LeftOut struct {
	Path string
	// Rule is the name of the ignore file, ByDefault or AsImage.
	Rule string
}

// filter decides what a walk leaves out, and collects that. The zero value leaves out only the .git at the top.
type filter struct {
	// file is the name of the ignore file, if there is one.
	file     string
	defaults bool
	ignored  *patternmatcher.PatternMatcher
	// exceptions has a matcher for each "!" line, without the "!".
	exceptions []*patternmatcher.PatternMatcher
	leftOut    []LeftOut
}

// readFilter reads the first ignore file that dir has.
func readFilter(dir string) (*filter, error) {
	for _, name := range []string{ignoreFile, ".dockerignore"} {
		raw, err := readStart(os.Open, filepath.Join(dir, name), maxIgnoreFile+1)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case len(raw) > maxIgnoreFile:
			return nil, fault.New(fault.InvalidBuild, "%s is larger than the fixed limit of %d MiB", name, maxIgnoreFile>>20)
		}
		return parseFilter(name, raw)
	}
	return &filter{defaults: true}, nil
}

func parseFilter(name string, raw []byte) (*filter, error) {
	decoded := text.Decode(raw)
	if strings.Contains(decoded, "\x00") {
		return nil, fault.New(fault.InvalidBuild, "%s is not text; save it as UTF-8", name)
	}
	lines, err := ignorefile.ReadAll(strings.NewReader(strings.ReplaceAll(decoded, "\r", "\n")))
	if err != nil {
		return nil, fault.New(fault.InvalidBuild, "%s: %w", name, err)
	}
	f := &filter{file: name, defaults: true}
	for _, line := range lines {
		pattern, isException := strings.CutPrefix(line, "!")
		alone, err := patternmatcher.New([]string{pattern})
		if err == nil {
			// A pattern is compiled at its first use.
			_, err = alone.MatchesOrParentMatches("name")
		}
		if err != nil || pattern == "" {
			return nil, fault.New(fault.InvalidBuild, `%s: %.120q is not a valid pattern; write one like "logs", "**/*.tmp" or "!keep.txt", with forward slashes`, name, line)
		}
		if isException {
			f.exceptions = append(f.exceptions, alone)
		}
	}
	f.ignored, err = patternmatcher.New(lines)
	return f, err
}

// leavesOut returns the rule that leaves a path out, or nothing.
func (f *filter) leavesOut(name string, isFolder bool) (string, error) {
	if name == config.FileName {
		return "", nil
	}
	if f.ignored != nil {
		if ignored, err := f.ignored.MatchesOrParentMatches(name); ignored || err != nil {
			return f.file, err
		}
	}
	if name == ".git" || f.defaults && isPrivate(path.Base(name), isFolder) && !f.namesAsException(name) {
		return ByDefault, nil
	}
	return "", nil
}

// isPrivate reports whether a name is that of a repository or of a file of secrets. A folder named .env is Python's virtual environment.
func isPrivate(name string, isFolder bool) bool {
	isExample := slices.Contains([]string{".example", ".sample", ".template", ".dist"}, path.Ext(name))
	isEnv := name == ".env" || strings.HasPrefix(name, ".env.") && !isExample
	return name == ".git" || isEnv && !isFolder
}

// namesAsException reports whether a "!" line matches the path itself. One that brings back a folder does not bring back its secrets.
func (f *filter) namesAsException(name string) bool {
	return slices.ContainsFunc(f.exceptions, func(exception *patternmatcher.PatternMatcher) bool {
		// parseFilter has compiled the pattern, so matching cannot fail.
		matches, _ := exception.MatchesOrParentMatches(name)
		parentMatches, _ := exception.MatchesOrParentMatches(path.Dir(name))
		return matches && (!parentMatches || path.Dir(name) == ".")
	})
}

// hasExceptionsIn reports whether a "!" line might match something in a folder.
func (f *filter) hasExceptionsIn(folder string) bool {
	return folder != ".git" && slices.ContainsFunc(f.ignored.Patterns(), func(p *patternmatcher.Pattern) bool {
		pattern := p.String()
		wildcard := strings.IndexAny(pattern, `*?[\`)
		mayReach := wildcard >= 0 && strings.HasPrefix(folder, pattern[:wildcard])
		return p.Exclusion() && (mayReach || strings.HasPrefix(pattern, folder+"/"))
	})
}
