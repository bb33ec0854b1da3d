package datafolder

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/machine/xattr"
)

func xattrsAt(t *testing.T, name string) map[string]string {
	t.Helper()
	f, err := os.Open(name)
	must(t, err)
	set, err := xattr.Read(f)
	must(t, err, f.Close())
	return maps.Collect(set.All())
}

func TestExtendedAttributesSurviveAnExportAndAnImport(t *testing.T) {
	enter(t)
	layout := Layout{Main: "data", All: []string{"data", "home"}}
	must(t, write("in/data/shut/file", "text"), os.Mkdir("in/home", 0o700))
	want := map[string]map[string]string{}
	for _, name := range []string{"data", "data/shut", "data/shut/file", "home"} {
		want[name] = map[string]string{"user.name": name, "user.empty": "", "user.a=%3D\xff": "\x00\n\xff"}
		for key, value := range want[name] {
			must(t, unix.Setxattr("in/"+name, key, []byte(value), 0))
		}
	}
	must(t, os.Chmod("in/data/shut/file", 0o444), os.Chmod("in/data/shut", 0o555))
	_, err := layout.Merge("in", nil)
	must(t, err, Unpack(bytes.NewReader(packed(t, "in/data")), "out/data", Limits{}))
	_, err = layout.Split("out", Limits{})
	must(t, err)
	for name, values := range want {
		if got := xattrsAt(t, "out/"+name); !maps.Equal(got, values) {
			t.Errorf("%s has %q, want %q", name, got, values)
		}
	}
}

func TestAnImportTakesOnlyUserAttributesWithinTheLimit(t *testing.T) {
	enter(t)
	unpack := func(dir, name, value string) error {
		return Unpack(archiveOf(t, tar.Header{Name: "f", Mode: 0o600, PAXRecords: map[string]string{"SCHILY.xattr." + name: value}}), dir, Limits{})
	}
	must(t, unpack("trusted", "trusted.x", "v"))
	if _, err := unix.Getxattr("trusted/f", "trusted.x", nil); err == nil {
		t.Error("an attribute of the machine's was imported")
	}
	wantFault(t, unpack("large", "user.x", strings.Repeat("v", xattr.MaxSize)), fault.TooLarge, "limit of 64 KiB")
	wantFault(t, unpack("nameless", "user.", "v"), fault.Invalid, "not a name")
}
