// Package text turns the bytes of a file that a person saved into text.
package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte-order mark, and converts UTF-16 that has one to UTF-8.
// Bytes without a mark are returned unchanged.
func Decode(raw []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // these decoders replace bad input, and never fail
	return string(decoded)
}
