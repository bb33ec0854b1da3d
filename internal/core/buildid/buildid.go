// Package buildid names builds, and what a host starts of one.
package buildid

import (
	"fmt"
	"strconv"
	"strings"
	"unique"
)

// ID names a build: a folder's content together with its app's variables.
// The zero value names none. Equal ids share their memory, since every claim has several.
type ID struct{ parts unique.Handle[parts] }

type parts struct{ content, variables string }

// New returns the id of a content id with a hash of the variables, which is empty if there are none.
func New(content, variables string) ID {
	if content == "" && variables == "" {
		return ID{}
	}
	return ID{unique.Make(parts{content, variables})}
}

// Parse is the reverse of String.
func Parse(text string) ID {
	content, variables, _ := strings.Cut(text, "+")
	return New(content, variables)
}

// IsZero reports whether the id names no build.
func (id ID) IsZero() bool { return id == ID{} }

// Content returns the content id of the build's folder. Users know a build by it.
func (id ID) Content() string {
	if id.IsZero() {
		return ""
	}
	return id.parts.Value().content
}

// Variables returns the hash of the build's variables, or nothing if it has none.
func (id ID) Variables() string {
	if id.IsZero() {
		return ""
	}
	return id.parts.Value().variables
}

// SameContent reports whether two builds differ at most in their variables.
func (id ID) SameContent(other ID) bool { return id.Content() == other.Content() }

// String returns the stored form: the content id, then "+" and the hash if there are variables.
func (id ID) String() string {
	if id.Variables() == "" {
		return id.Content()
	}
	return id.Content() + "+" + id.Variables()
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	*id = Parse(string(text))
	return nil
}

// Start names what one host starts: a build, with a revision of the host's own variables.
type Start struct {
	Build ID
	// Revision is zero if the host never had variables of its own.
	Revision uint64
}

// IsZero reports whether there is nothing to start.
func (s Start) IsZero() bool { return s == Start{} }

// String returns the stored form: the build's id, then "@" and the revision if there is one.
func (s Start) String() string {
	if s.Revision == 0 {
		return s.Build.String()
	}
	return fmt.Sprintf("%s@%d", s.Build, s.Revision)
}

// MarshalText implements encoding.TextMarshaler.
func (s Start) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Start) UnmarshalText(text []byte) (err error) {
	build, revision, revised := strings.Cut(string(text), "@")
	*s = Start{Build: Parse(build)}
	if revised {
		s.Revision, err = strconv.ParseUint(revision, 10, 64)
	}
	return err
}
