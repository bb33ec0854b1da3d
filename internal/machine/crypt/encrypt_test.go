package crypt

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

func TestAMessageDecryptsOnlyWithItsKeyAndPurpose(t *testing.T) {
	key := NewKey()
	for _, plain := range []string{"", "a secret"} {
		encrypted := key.Encrypt("p", []byte(plain))
		if got, err := key.Decrypt("p", encrypted); err != nil || string(got) != plain {
			t.Errorf("got %q, %v", got, err)
		}
		if bytes.Contains(encrypted, []byte("secret")) || bytes.Equal(encrypted, key.Encrypt("p", []byte(plain))) {
			t.Error("the message shows, or repeats")
		}
		if _, err := key.Decrypt("q", encrypted); !errors.Is(err, ErrDamaged) {
			t.Errorf("another purpose: %v", err)
		}
		for _, other := range []Key{NewKey(), {}} {
			if _, err := other.Decrypt("p", encrypted); !errors.Is(err, ErrWrongKey) {
				t.Errorf("another key: %v", err)
			}
		}
	}
}

func TestAnyFlippedBitOrCutIsDamage(t *testing.T) {
	key := NewKey()
	encrypted := key.Encrypt("p", []byte("text"))
	for bit := range 8 * len(encrypted) {
		flipped := bytes.Clone(encrypted)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, bad := range [][]byte{flipped, encrypted[:bit/8]} {
			if got, err := key.Decrypt("p", bad); got != nil || !errors.Is(err, ErrDamaged) {
				t.Fatalf("bit %d, length %d: %v", bit, len(bad), err)
			}
		}
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	if _, err := NewKey().Decrypt("p", []byte("TRPS\x07whatever")); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), "format 7") {
		t.Error(err)
	}
}

func TestFormatOneStaysReadable(t *testing.T) {
	key, err := ParseKey("torpor_key_0000000000000000000000000000000000000000000000000000000000000000bd6dc110")
	if err != nil {
		t.Fatal(err)
	}
	encrypted, _ := hex.DecodeString("5452505301a69dc9c0db7c08fbf160a6a65dca65d7d13fb810757e6cd8c7967714f9e87614e93a1ed6594e9828c3c3158703106fe2d482e2ea682bac0a9db6d3b383")
	if got, err := key.Decrypt("purpose", encrypted); string(got) != "plain" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAKeyIsReadBackThroughAnEditorButNotWithATypo(t *testing.T) {
	key := NewKey()
	text := key.Text()
	for _, edited := range []string{text, "\ufeff " + text + "\r\n", text[:40] + "\n" + text[40:]} {
		if got, err := ParseKey(edited); got != key || err != nil {
			t.Errorf("%q: %v", edited, err)
		}
	}
	typo := map[bool]string{true: "1", false: "0"}[text[50] == '0']
	for _, bad := range []string{"", text[1:], text[:len(text)-2], text + "00", text[:50] + typo + text[51:], text[:50] + "z" + text[51:]} {
		if _, err := ParseKey(bad); fault.CodeOf(err) != fault.Invalid || strings.Contains(err.Error(), text[15:25]) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func TestAKeyIsNeverPrinted(t *testing.T) {
	key := keyOf(bytes.Repeat([]byte("Z"), keySize))
	var out bytes.Buffer
	for _, value := range []any{key, &key, struct{ key Key }{key}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", value)
	}
	for _, form := range []string{"ZZZZ", "5a5a5a5a5a5a", "90 90", "0x5a, "} {
		if strings.Contains(out.String(), form) {
			t.Errorf("the key shows in %s", &out)
		}
	}
}

func TestACipherServesOneKeyAndOneObject(t *testing.T) {
	key := NewKey()
	encrypted := key.Cipher("a").Seal(nil, nil, []byte("text"), nil)
	if got, err := key.Cipher("a").Open(nil, nil, encrypted, nil); string(got) != "text" {
		t.Errorf("got %q, %v", got, err)
	}
	_, otherObject := key.Cipher("b").Open(nil, nil, encrypted, nil)
	_, otherKey := NewKey().Cipher("a").Open(nil, nil, encrypted, nil)
	if otherObject == nil || otherKey == nil {
		t.Errorf("another object: %v; another key: %v", otherObject, otherKey)
	}
}
