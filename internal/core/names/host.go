// Package names checks and canonicalises the names of hosts, apps, accounts,
// nodes and regions.
package names

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"torpor/internal/core/fault"
)

const (
	maxHost  = 253
	maxLabel = 63
	// maxSpelling bounds the work that one Host header can cause. The limit
	// fits a name of full length in four-byte characters.
	maxSpelling = 1024
)

// browserProfile maps names as web browsers do, which allow "ab--c" where a registrar would not.
var browserProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.CheckHyphens(false))

// Host returns the canonical form of a hostname: lower case, in punycode, with
// no port and no final dot.
func Host(spelling string) (string, error) {
	name, err := canonical(spelling)
	if err != nil {
		return "", fault.New(fault.Invalid, "invalid hostname %s: %w", quote(spelling), err)
	}
	return name, nil
}

// FromRequest returns the canonical hostname that an HTTP Host header names.
// It does not allocate for a plain lower-case name.
func FromRequest(hostHeader string) (string, bool) {
	if name := trimPortAndDot(hostHeader); isPlain(name) {
		return name, true
	}
	name, err := canonical(hostHeader)
	return name, err == nil
}

func trimPortAndDot(s string) string {
	if i := strings.LastIndexByte(s, ':'); i >= 0 && len(s)-i <= len(":65535") && allDigits(s[i+1:]) {
		s = s[:i]
	}
	return strings.TrimSuffix(s, ".")
}

// isPlain reports whether name is canonical without a look at the IDNA tables.
func isPlain(name string) bool {
	for i := range len(name) {
		if c := rune(name[i]); !isAlnum(c) && c != '-' && c != '.' {
			return false
		}
	}
	return !strings.Contains(name, "xn--") && checkLabels(name) == nil
}

func canonical(spelling string) (string, error) {
	name := trimPortAndDot(spelling)
	switch {
	case len(spelling) > maxSpelling:
		return "", errTooLong
	case !utf8.ValidString(spelling):
		return "", errors.New("it is not valid UTF-8")
	case strings.Contains(name, "://"):
		return "", errors.New("leave out the scheme, and give the name alone, like notes.example.com")
	case strings.ContainsAny(name, "/?#"):
		return "", errors.New("leave out the path, and give the name alone, like notes.example.com")
	case strings.Contains(name, "*"):
		return "", errors.New("wildcards are not supported; create each host by its own name")
	case isAddress(spelling) || isAddress(name):
		return "", errAddress
	case strings.Contains(name, ":"):
		return "", errors.New("what follows the colon is not a port; give the name alone")
	case strings.Contains(name, "_"):
		return "", errors.New("a hostname cannot have an underscore; use a hyphen")
	}
	for _, c := range name {
		if c < utf8.RuneSelf && !isAlnum(unicode.ToLower(c)) && c != '-' && c != '.' {
			return "", fmt.Errorf("the character %q is not allowed; use letters, digits, hyphens and dots", c)
		}
	}
	ascii, err := browserProfile.ToASCII(name)
	if err != nil {
		return "", fmt.Errorf("it is not a valid international name (%s)", fault.Excerpt(err.Error()))
	}
	if err := checkLabels(ascii); err != nil {
		return "", err
	}
	// A name that maps a second time to something else could be created but never reached.
	if again, err := browserProfile.ToASCII(ascii); err != nil || again != ascii {
		return "", errors.New("it is not a valid international name")
	}
	return ascii, nil
}

var (
	errEmpty      = errors.New("it is empty; give a name like notes.example.com")
	errTooLong    = fmt.Errorf("it is too long: the limit is %d characters", maxHost)
	errEmptyLabel = errors.New("it has an empty label; remove the extra dot")
	errLongLabel  = fmt.Errorf("a label is too long: the limit is %d characters between dots", maxLabel)
	errHyphen     = errors.New("a label cannot start or end with a hyphen")
	errAddress    = errors.New("it is an IP address, or ends in a number like one; use a name like notes.localhost")
)

func checkLabels(name string) error {
	if name == "" {
		return errEmpty
	}
	if len(name) > maxHost {
		return errTooLong
	}
	for {
		label, rest, more := strings.Cut(name, ".")
		switch {
		case label == "":
			return errEmptyLabel
		case len(label) > maxLabel:
			return errLongLabel
		case label[0] == '-' || label[len(label)-1] == '-':
			return errHyphen
		case !more && allDigits(label):
			return errAddress
		case !more:
			return nil
		}
		name = rest
	}
}

func isAddress(s string) bool {
	_, err := netip.ParseAddr(strings.Trim(s, "[]"))
	return err == nil
}

func isAlnum(c rune) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

func allDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

// quote keeps an oversized spelling from filling the message.
func quote(s string) string {
	if utf8.RuneCountInString(s) > 80 {
		return fmt.Sprintf("%.80q...", s)
	}
	return fmt.Sprintf("%q", s)
}
