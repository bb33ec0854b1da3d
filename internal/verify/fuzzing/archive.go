package fuzzing

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/machine/disk"
)

// Plans describe archives for Tar: sound ones, and the known ways out of a folder.
var Plans = []string{
	"5 a/\n0 a/b text\n2 link a/b\n1 a/c a/b\n0 x/y/z\n5 x\n5 ./",
	"0 ../victim/file changed",
	"0 $V/file changed",
	"2 out $V\n0 out/file changed",
	"2 out $V/file\n0 out changed",
	"2 out ../victim\n5 out",
	"1 alias $V/file",
	"2 out ../victim/file\n1 alias out",
	"2 a .\n2 a/b ..\n0 b/victim/file changed",
	"6 pipe",
}

// Arena is a folder to unpack in, beside one that must stay as it is.
type Arena struct {
	// Dir does not exist yet.
	Dir         string
	top, victim string
	before      string
}

// NewArena makes an arena that lasts as long as the test.
func NewArena(t testing.TB) Arena {
	t.Helper()
	top := t.TempDir()
	t.Cleanup(func() { _ = disk.RemoveAll(top) }) // TempDir reports what is left
	a := Arena{Dir: filepath.Join(top, "inside"), top: top, victim: filepath.Join(top, "victim")}
	if err := os.Mkdir(a.victim, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(a.victim, "file"), []byte("precious"), 0o644); err != nil {
		t.Fatal(err)
	}
	a.before = a.outside(t)
	return a
}

// Untouched ends the test if anything beside Dir has changed.
func (a Arena) Untouched(t testing.TB) {
	t.Helper()
	if now := a.outside(t); now != a.before {
		t.Fatalf("outside the folder there was:\n%sand there is:\n%s", a.before, now)
	}
}

func (a Arena) outside(t testing.TB) string {
	t.Helper()
	var text strings.Builder
	err := filepath.Walk(a.top, func(name string, info fs.FileInfo, err error) error {
		if name == a.Dir {
			return fs.SkipDir
		}
		if err == nil && name != a.top {
			fmt.Fprintln(&text, name, info.Mode(), info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Nlink)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// Tar returns the archive that a plan describes, which a fuzzer can vary without
// breaking a checksum. Each line has tar's type flag, a name, and a content or a
// target, in which $V is the folder that must stay as it is.
//
// Lines that would lead out of the arena are left out, so that even a broken
// unpacker harms nothing.
func (a Arena) Tar(plan string, mode uint16, modified int64) []byte {
	var archive bytes.Buffer
	w, climbs := tar.NewWriter(&archive), 0
	for line := range strings.SplitSeq(plan, "\n") {
		kind, rest, _ := strings.Cut(line, " ")
		name, detail, _ := strings.Cut(rest, " ")
		climbs += strings.Count(rest, "..")
		absolute := strings.HasPrefix(name, "/") || strings.HasPrefix(detail, "/")
		if len(kind) != 1 || climbs > 1 || absolute {
			continue
		}
		header := tar.Header{Typeflag: kind[0], Name: strings.ReplaceAll(name, "$V", a.victim), Mode: int64(mode), ModTime: time.Unix(modified, 0)}
		if kind[0] == tar.TypeReg {
			header.Size = int64(len(detail))
		} else {
			header.Linkname = strings.ReplaceAll(detail, "$V", a.victim)
		}
		if w.WriteHeader(&header) == nil {
			_, _ = w.Write([]byte(detail[:header.Size])) // a buffer takes everything
		}
	}
	_ = w.Close() // likewise
	return archive.Bytes()
}
