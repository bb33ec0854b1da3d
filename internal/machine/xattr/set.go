// Package xattr reads and writes the extended attributes that belong to an app:
// those named user.*. The others are the machine's, and some grant privileges.
package xattr

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

const (
	prefix  = "user."
	maxName = 255
	// MaxSize bounds the names and values of one file or folder together.
	MaxSize = 64 << 10
	// MaxTotal bounds the Sets of one host, which are kept in memory and listed in one manifest.
	MaxTotal = 256 << 20
)

// The errors for MaxSize and MaxTotal.
var (
	ErrTooLarge = fmt.Errorf("its extended attributes are over the fixed limit of %d KiB", MaxSize>>10)
	ErrTooMany  = fmt.Errorf("the extended attributes of all files together are over the fixed limit of %d MiB", MaxTotal>>20)
)

// Set is the attributes of one file or folder. It is a string so that sets
// compare with ==, and the zero value has none. Only New makes any other.
//
// For each attribute, in order, it has the name, a NUL, the value's length in 4 bytes, and the value.
type Set string

// IsUser reports whether an attribute is of the kind that a Set has.
func IsUser(name string) bool { return strings.HasPrefix(name, prefix) }

// New returns the set of the given values, by name.
func New(values map[string]string) (Set, error) {
	var set []byte
	size := 0
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !IsUser(name) || name == prefix || len(name) > maxName || strings.Contains(name, "\x00") {
			return "", fmt.Errorf("%.120q is not a name that an extended attribute can have", name)
		}
		value := values[name]
		size += len(name) + len(value)
		if size > MaxSize {
			return "", ErrTooLarge
		}
		set = append(append(set, name...), 0)
		set = append(binary.BigEndian.AppendUint32(set, uint32(len(value))), value...)
	}
	return Set(set), nil
}

// All yields the names and values, in the order of the names.
func (s Set) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(s); rest != ""; {
			name, after, _ := strings.Cut(rest, "\x00")
			end := 4 + binary.BigEndian.Uint32([]byte(after[:4]))
			if !yield(name, after[4:end]) {
				return
			}
			rest = after[end:]
		}
	}
}
