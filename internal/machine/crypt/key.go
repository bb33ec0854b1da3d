// Package crypt encrypts under the cluster key.
package crypt

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"strings"
	"unique"

	"torpor/internal/core/fault"
)

const (
	keySize      = 32
	checksumSize = 4
	textPrefix   = "torpor_key_"
	hidden       = "[cluster key]"
)

// Key is a cluster key. Keys compare with ==. The zero Key is no key: it decrypts
// nothing, and encrypting with it panics.
type Key struct {
	// A handle prints as an address, even where fmt cannot call String, as in
	// an unexported field.
	secret unique.Handle[string]
}

// NewKey returns a random key.
func NewKey() Key { return keyOf(random(keySize)) }

func keyOf(secret []byte) Key { return Key{unique.Make(string(secret))} }

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // It never fails.
	return data
}

// IsZero reports whether k is no key.
func (k Key) IsZero() bool { return k == Key{} }

// String never reveals the key.
func (Key) String() string { return hidden }

// LogValue never reveals the key.
func (Key) LogValue() slog.Value { return slog.StringValue(hidden) }

// Text reveals the key, as one line for ParseKey. The zero Key gives "".
func (k Key) Text() string {
	if k.IsZero() {
		return ""
	}
	secret := []byte(k.secret.Value())
	return textPrefix + hex.EncodeToString(secret) + hex.EncodeToString(checksum(secret))
}

func checksum(secret []byte) []byte {
	sum := sha256.Sum256(append([]byte(textPrefix), secret...))
	return sum[:checksumSize]
}

// ParseKey reads what Text wrote, ignoring the spaces and zero-width spaces that an
// editor or a terminal added anywhere. Its errors never quote the text.
func ParseKey(text string) (Key, error) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "\ufeff", "")), "")
	digits, prefixed := strings.CutPrefix(text, textPrefix)
	data, err := hex.DecodeString(digits)
	switch {
	case text == "":
		return Key{}, fault.New(fault.Invalid, "the cluster key is empty; give the line that starts with %s", textPrefix)
	case !prefixed:
		return Key{}, fault.New(fault.Invalid, "this is not a cluster key; give only the line that starts with %s", textPrefix)
	case len(digits) != 2*(keySize+checksumSize):
		return Key{}, fault.New(fault.Invalid, "the cluster key has %d characters after %s, and should have %d; copy the whole line and nothing else",
			len(digits), textPrefix, 2*(keySize+checksumSize))
	case err != nil || !bytes.Equal(data[keySize:], checksum(data[:keySize])):
		return Key{}, fault.New(fault.Invalid, "the cluster key fails its checksum, so a character in it is wrong; copy it again")
	}
	return keyOf(data[:keySize]), nil
}
