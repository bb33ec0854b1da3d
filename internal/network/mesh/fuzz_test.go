package mesh

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzAJoinTokenIsWholeOrRefusedUnquoted(f *testing.F) {
	const secret = "hunter2"
	f.Add(Token{Addresses: []string{"127.0.0.1:7071"}, Pin: "pin", Secret: secret, Cluster: "cluster"}.String())
	f.Add(`{"a":["127.0.0.1:7071"],"p":"pin","s":"` + secret + `","c":"cluster"}`)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, input string) {
		// The input also serves as a token's content, since no fuzzer guesses a checksum.
		summed := binary.BigEndian.AppendUint32([]byte(input), crc32.ChecksumIEEE([]byte(input)))
		for _, text := range []string{input, tokenPrefix + tokenEncoding.EncodeToString(summed)} {
			token, err := ParseToken(text)
			if err != nil {
				fuzzing.Refusal(t, err, fault.Invalid)
				if strings.Contains(err.Error(), secret) {
					t.Fatal(err)
				}
				continue
			}
			// A node takes a token without a cluster for no token, and founds a cluster of its own.
			if token.Cluster == "" || token.Pin == "" || token.Secret == "" {
				t.Fatalf("accepted %#v", token)
			}
			word := token.String()
			if again, err := ParseToken("\ufeff" + word + "\r\n"); !reflect.DeepEqual(again, token) {
				t.Fatalf("%#v comes back as %#v, %v", token, again, err)
			}
			if _, err := ParseToken(word[:len(word)-1]); err == nil {
				t.Fatal("a token that is cut short is accepted")
			}
		}
	})
}
