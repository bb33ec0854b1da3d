// Package ident makes ids and tokens, and carries a caller's token in a context.
package ident

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// New returns 100 random bits as lower-case letters and digits.
func New() string { return strings.ToLower(rand.Text()[:20]) }

// NewToken returns a secret for an API caller.
func NewToken() string { return "torpor_" + strings.ToLower(rand.Text()+rand.Text()) }

// HashToken returns the form in which a token is stored. Tokens are random, so
// a fast hash is enough.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
