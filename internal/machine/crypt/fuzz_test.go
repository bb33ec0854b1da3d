package crypt

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

var fixedKey = keyOf(bytes.Repeat([]byte{0xa7}, keySize))

func FuzzOnlyTheEncryptedBytesDecryptAndOnlyForTheirPurpose(f *testing.F) {
	f.Add("records/a", []byte("plain"), []byte{}, uint8(0))
	f.Add("", []byte{}, []byte{0, 0, 0, 0, 2}, uint8(0))
	f.Add("a", []byte(magic+"\x01"), []byte{1}, uint8(30))
	f.Fuzz(func(t *testing.T, purpose string, plain, flips []byte, cut uint8) {
		encrypted := fixedKey.Encrypt(purpose, plain)
		changed := bytes.Clone(encrypted[:max(0, len(encrypted)-int(cut))])
		for i := range min(len(flips), len(changed)) {
			changed[i] ^= flips[i]
		}
		decrypted, err := fixedKey.Decrypt(purpose, changed)
		if intact := bytes.Equal(changed, encrypted); intact != (err == nil) || intact && !bytes.Equal(decrypted, plain) || !intact && decrypted != nil {
			t.Fatalf("intact: %t; decrypted as %q, %v", intact, decrypted, err)
		}
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrWrongKey) && !errors.Is(err, ErrNewer) {
			t.Fatalf("no cause in: %v", err)
		}
		if _, err := fixedKey.Decrypt(purpose+"\x00", encrypted); !errors.Is(err, ErrDamaged) {
			t.Fatalf("for another purpose: %v", err)
		}
		if _, err := fixedKey.Decrypt(purpose, plain); err == nil {
			t.Fatal("bytes that nobody encrypted were decrypted")
		}
	})
}

func FuzzAMistypedKeyIsRefusedUnquoted(f *testing.F) {
	f.Add(fixedKey.Text())
	f.Add("\ufeff" + fixedKey.Text()[:40] + "\r\n" + fixedKey.Text()[40:] + "\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		key, err := ParseKey(text)
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			if strings.Contains(err.Error(), "a7a7") {
				t.Fatal(err)
			}
		} else if key != fixedKey {
			t.Fatalf("%q is accepted as another key", text)
		}
	})
}
