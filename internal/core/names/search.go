package names

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Search returns the test of canonical hostnames for what a user has typed or pasted:
// a part of a name, a whole one in any spelling, or a URL, which fits only the host that it names.
func Search(text string) func(name string) bool {
	text, isURL := hostPart(strings.TrimSpace(text))
	whole, err := Host(text)
	if isURL && err == nil {
		return func(name string) bool { return name == whole }
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		part := strings.ToLower(text)
		return func(name string) bool { return name == whole || strings.Contains(name, part) }
	}
	// A part need not be a valid name, and is mapped all the same.
	part, _ := browserProfile.ToUnicode(text)
	return func(name string) bool { return name == whole || strings.Contains(readable(name), part) }
}

// hostPart cuts a scheme, a user and a path from text.
func hostPart(text string) (_ string, isURL bool) {
	if scheme, rest, found := strings.Cut(text, "://"); found && !strings.ContainsAny(scheme, "/?#") && rest != "" {
		text, isURL = rest, true
	}
	if end := strings.IndexAny(text, "/?#"); end > 0 {
		text = text[:end]
	}
	if isURL {
		text = text[strings.LastIndexByte(text, '@')+1:]
	}
	return text, isURL
}

// readable undoes the punycode of a canonical name.
func readable(name string) string {
	if !strings.Contains(name, "xn--") {
		return name
	}
	decoded, _ := idna.Punycode.ToUnicode(name) // a canonical name decodes
	return decoded
}
