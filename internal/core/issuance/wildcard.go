package issuance

import (
	"slices"
	"strings"
)

// WildcardPrefix and a domain make the name of that domain's wildcard.
const WildcardPrefix = "*."

// IsWildcard tells a wildcard's name from a hostname.
func IsWildcard(name string) bool { return strings.HasPrefix(name, WildcardPrefix) }

// Wildcards lists the names, such as *.example.com, that are ordered by DNS challenge.
type Wildcards []string

// Covering returns the wildcard that serves a hostname. It covers one label: neither its domain nor a deeper name.
func (w Wildcards) Covering(host string) (string, bool) {
	_, parent, _ := strings.Cut(host, ".")
	i := slices.IndexFunc(w, func(wildcard string) bool { return wildcard[len(WildcardPrefix):] == parent })
	if i < 0 {
		return "", false
	}
	return w[i], true
}
