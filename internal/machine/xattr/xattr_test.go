package xattr

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileGetsExactlyTheAttributesThatAreWritten(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	longName := "user." + strings.Repeat("n", 250)
	for _, values := range []map[string]string{
		{"user.a": strings.Repeat("a", 3000), "user.empty": "", "user.\xff=%": "\x00\xff\n", longName: "long"},
		// On ext4 the two large values do not fit beside each other.
		{"user.b": strings.Repeat("b", 3000), "user.empty": "filled"},
		{},
	} {
		set, err := New(values)
		writeErr := Write(f, set)
		got, readErr := Read(f)
		present, presentErr := Present(f.Name())
		if err := errors.Join(err, writeErr, readErr, presentErr); err != nil {
			t.Fatal(err)
		}
		if got != set || !maps.Equal(maps.Collect(got.All()), values) || present != (len(values) > 0) {
			t.Errorf("wrote %.40q, and read %.200q; present is %v", values, got, present)
		}
	}
}

func TestASetHasOnlyUserAttributesWithinTheLimit(t *testing.T) {
	for _, name := range []string{"security.capability", "trusted.x", "user.", "user.a\x00b", "user." + strings.Repeat("n", 251)} {
		if _, err := New(map[string]string{name: "v"}); err == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	values := map[string]string{"user.a": strings.Repeat("v", MaxSize-len("user.a"))}
	if _, err := New(values); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	values["user.b"] = ""
	if _, err := New(values); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}
