package datafolder

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

var layout = Layout{Main: "data", All: []string{"data", "home", "paths"}}

func merge(dir string) error {
	_, err := layout.Merge(dir, nil)
	return err
}

func split(dir string) error {
	_, err := layout.Split(dir, Limits{})
	return err
}

func TestAnExportAndItsImportKeepEverySavedFolder(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T){
		"the reserved name is free": func(*testing.T) {},
		"it is a file":              func(t *testing.T) { must(t, write("in/data/.torpor", "own")) },
		"it is a symlink":           func(t *testing.T) { must(t, os.Symlink("../home", "in/data/.torpor")) },
		"it is a read-only folder": func(t *testing.T) {
			must(t, write("in/data/.torpor/home/a", "own"), os.Chmod("in/data/.torpor", 0o500))
		},
		"it is an unpacked export": func(t *testing.T) {
			must(t, write("in/data/"+marker, markerText), write("in/data/.torpor/home/a", "own"), write("in/data/.torpor/.torpor", "own"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t)
			must(t, write("in/data/notes/a", "note"), write("in/home/.config/flows", "flows"))
			prepare(t)
			data, home := tree(t, "in/data"), tree(t, "in/home")
			must(t, merge("in"))
			archive := packed(t, "in/data")
			must(t, Unpack(bytes.NewReader(archive), "plain", Limits{}))
			if plain := tree(t, "plain"); plain["notes/a"] != data["notes/a"] || plain[".torpor/home/.config/flows"] != home[".config/flows"] {
				t.Errorf("the export has %v", plain)
			}
			for out, archive := range map[string][]byte{"tar": archive, "folder": packed(t, "plain")} {
				must(t, Unpack(bytes.NewReader(archive), out+"/data", Limits{}), split(out))
				if got := tree(t, out+"/data"); !maps.Equal(got, data) {
					t.Errorf("%s: the data is %v, want %v", out, got, data)
				}
				if got := tree(t, out+"/home"); !maps.Equal(got, home) {
					t.Errorf("%s: the home is %v, want %v", out, got, home)
				}
			}
		})
	}
}

func TestAnEmptyHomeAddsNothingToAnExport(t *testing.T) {
	enter(t)
	must(t, write("in/data/a", "a"), os.Mkdir("in/home", 0o700), merge("in"))
	if got := slices.Collect(maps.Keys(tree(t, "in/data"))); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the export has %v", got)
	}
}

func TestTheReservedNameWithoutItsMarkerIsImportedAsData(t *testing.T) {
	enter(t)
	must(t,
		write("file/data/.torpor", markerText),
		write("folder/data/.torpor/home/a", "a"),
		write("other/data/"+marker, markerText+"more"),
		write("link/data/real/README", markerText), os.Symlink("real", "link/data/.torpor"),
	)
	for _, dir := range []string{"file", "folder", "other", "link"} {
		before := tree(t, dir)
		must(t, split(dir))
		if got := tree(t, dir); !maps.Equal(got, before) {
			t.Errorf("%s became %v", dir, got)
		}
	}
}

func TestAnImportWithAnUnknownSavedFolderIsRefused(t *testing.T) {
	enter(t)
	for dir, name := range map[string]string{"later": "later/a", "data": "data/a", "home": "home"} {
		must(t, write(dir+"/data/"+marker, markerText), write(dir+"/data/.torpor/"+name, "a"))
		wantFault(t, split(dir), fault.Invalid, ".torpor/"+dir)
	}
}

func TestRunsOfZerosAreUnpackedAsHoles(t *testing.T) {
	enter(t)
	gap := strings.Repeat("\x00", 1<<20+7)
	content := gap + "a" + gap + strings.Repeat("b", copyBuffer+1) + gap
	must(t, write("in/sparse", content), Unpack(bytes.NewReader(packed(t, "in")), "out", Limits{}))
	got, err := os.ReadFile("out/sparse")
	var stat syscall.Stat_t
	must(t, err, syscall.Stat("out/sparse", &stat))
	if string(got) != content || stat.Blocks*512 > 4*copyBuffer {
		t.Errorf("%d of %d bytes came back, equal: %t, in %d bytes of disk", len(got), len(content), string(got) == content, stat.Blocks*512)
	}
}

func TestTimesOfAnyDateSurviveUnpackingAndPacking(t *testing.T) {
	enter(t)
	for _, year := range []int{1960, 2400} {
		when := time.Date(year, 1, 2, 3, 4, 5, 6, time.UTC)
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for name, kind := range map[string]byte{"file": tar.TypeReg, "folder": tar.TypeDir, "link": tar.TypeSymlink} {
			must(t, w.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Linkname: "none", Mode: 0o700, ModTime: when, Format: tar.FormatPAX}))
		}
		first, second := t.TempDir(), t.TempDir()
		must(t, w.Close(), Unpack(&archive, first, Limits{}), Unpack(bytes.NewReader(packed(t, first)), second, Limits{}))
		for _, name := range []string{"file", "folder", "link"} {
			info, err := os.Lstat(second + "/" + name)
			must(t, err)
			if !info.ModTime().Equal(when) {
				t.Errorf("%s has the time %s, want %s", name, info.ModTime(), when)
			}
		}
	}
}
