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

func FuzzOnlyTheSealedBytesOpenAndOnlyForTheirPurpose(f *testing.F) {
	f.Add("records/a", []byte("plain"), []byte{}, uint8(0))
	f.Add("", []byte{}, []byte{0, 0, 0, 0, 2}, uint8(0))
	f.Add("a", []byte(magic+"\x01"), []byte{1}, uint8(30))
	f.Fuzz(func(t *testing.T, purpose string, plain, flips []byte, cut uint8) {
		sealed := fixedKey.Encrypt(purpose, plain)
		changed := bytes.Clone(sealed[:max(0, len(sealed)-int(cut))])
		for i := range min(len(flips), len(changed)) {
			changed[i] ^= flips[i]
		}
		opened, err := fixedKey.Decrypt(purpose, changed)
		if intact := bytes.Equal(changed, sealed); intact != (err == nil) || intact && !bytes.Equal(opened, plain) || !intact && opened != nil {
			t.Fatalf("intact: %t; opened as %q, %v", intact, opened, err)
		}
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrWrongKey) && !errors.Is(err, ErrNewer) {
			t.Fatalf("no cause in: %v", err)
		}
		if _, err := fixedKey.Decrypt(purpose+"\x00", sealed); !errors.Is(err, ErrDamaged) {
			t.Fatalf("for another purpose: %v", err)
		}
		if _, err := fixedKey.Decrypt(purpose, plain); err == nil {
			t.Fatal("bytes that nobody sealed were opened")
		}
	})
}

func FuzzAMistypedKeyIsRefusedUnquoted(f *testing.F) {
	f.Add(fixedKey.Text())
	f.Add("\ufeff" + fixedKey.Text()[:40] + "\r\n" + fixedKey.Text()[40:] + "\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		key, err := ParseKey(text)
		if err != nil {
			if fuzzing.Refusal(t, err, fault.Invalid); strings.Contains(err.Error(), "a7a7") {
				t.Fatal(err)
			}
		} else if key != fixedKey {
			t.Fatalf("%q passes for another key", text)
		}
	})
}
