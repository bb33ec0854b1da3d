package mesh

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

const tokenPrefix = "torpor_join_"

var tokenEncoding = base64.RawURLEncoding.Strict()

// Token tells a new node where the cluster is, how to recognise it, and the
// secret that lets it in.
type Token struct {
	Addresses []string `json:"a"`
	Pin       string   `json:"p"`
	Secret    string   `json:"s"`
	Cluster   string   `json:"c"`
}

// String is one word that needs no quoting in a shell. It contains the secret.
func (t Token) String() string {
	body, _ := json.Marshal(t) // Strings always marshal.
	return tokenPrefix + tokenEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

// ParseToken reads a token, ignoring what editors put around one. Its errors
// never quote the input, which may be most of a secret.
func ParseToken(input string) (Token, error) {
	word := strings.TrimSpace(text.Decode([]byte(input)))
	encoded, ok := strings.CutPrefix(word, tokenPrefix)
	if !ok {
		return Token{}, fault.New(fault.Invalid, "that is not a join token, which starts with %s", tokenPrefix)
	}
	raw, err := tokenEncoding.DecodeString(encoded)
	end := len(raw) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(raw[:end]) != binary.BigEndian.Uint32(raw[end:]) {
		return Token{}, fault.New(fault.Invalid, "the join token is cut short or mistyped; copy all of it again")
	}
	var t Token
	if json.Unmarshal(raw[:end], &t) != nil || t.Pin == "" || t.Secret == "" || t.Cluster == "" {
		return Token{}, fault.New(fault.Invalid, "the join token is not one that this version of Torpor reads; make a new one, or upgrade")
	}
	return t, nil
}
