package datafolder

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, code fault.Code, mention string) {
	t.Helper()
	if fault.CodeOf(err) != code || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v (%s), want %s and a mention of %q", err, fault.CodeOf(err), code, mention)
	}
}

// enter moves into a folder that is removed whatever modes the test leaves in it.
func enter(t *testing.T) {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, disk.RemoveAll(dir)) })
	t.Chdir(dir)
}

func write(name, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
}

// tree describes everything below dir.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		about := fmt.Sprint(info.Mode(), " ", info.ModTime().UnixNano(), " ")
		if info.Mode().IsRegular() {
			var content []byte
			content, err = os.ReadFile(name)
			about += string(content)
		} else if !info.IsDir() {
			about, err = os.Readlink(name)
		}
		found[name[len(dir)+1:]] = about
		return err
	}))
	return found
}

func packed(t *testing.T, path string) []byte {
	t.Helper()
	var archive bytes.Buffer
	must(t, Pack(&archive, path, nil))
	return archive.Bytes()
}

func zipped(t *testing.T, plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(plain)
	must(t, err, w.Close())
	return out.Bytes()
}

func archiveOf(t *testing.T, headers ...tar.Header) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		must(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return &archive
}

func TestAFolderComesBackWithItsModesTimesAndLinks(t *testing.T) {
	enter(t)
	defer syscall.Umask(syscall.Umask(0o077))
	big, past := strings.Repeat("0123456789", 30_000), time.Unix(1e9, 123456789)
	must(t, write("in/big", big), write("in/shut/é \n?#"+strings.Repeat("n", 200), "odd"), write("in/caf\xe9/empty", ""),
		os.Mkdir("in/hollow", 0o700), os.Symlink("/etc/nowhere", "in/out"), os.Symlink("shut", "in/near"),
		os.Chmod("in/big", 0o755), os.Chtimes("in/big", past, past), os.Chtimes("in/shut", past, past), os.Chmod("in/shut", 0o555))
	var archive bytes.Buffer
	var done int64
	must(t, Pack(&archive, "in", func(n int64) { done = n }))
	if total, err := Measure("in"); err != nil || total != done || done != int64(len(big)+3) {
		t.Errorf("measured %d, %v; packed %d", total, err, done)
	}
	for out, content := range map[string][]byte{"plain": archive.Bytes(), "zipped": zipped(t, archive.Bytes())} {
		must(t, Unpack(bytes.NewReader(content), out, Limits{}))
		if got, want := tree(t, out), tree(t, "in"); !maps.Equal(got, want) || len(got) != 8 {
			t.Errorf("%s: got %.60q, want %.60q", out, got, want)
		}
	}
	must(t, Unpack(bytes.NewReader(packed(t, "in/hollow")), "none", Limits{}))
}

func TestHardLinksArePackedOnceAndComeBackAsLinks(t *testing.T) {
	enter(t)
	must(t, write("in/b/first", "text"), write("in/twin", "text"), os.Link("in/b/first", "in/a"), os.Link("in/b/first", "in/c"), os.Link("in/twin", "outside"))
	if total, err := Measure("in"); err != nil || total != 8 {
		t.Errorf("measured %d, %v", total, err)
	}
	must(t, Unpack(bytes.NewReader(packed(t, "in")), "out", Limits{}))
	must(t, write("out/c", "other"))
	for name, want := range map[string]string{"a": "other", "b/first": "other", "twin": "text"} {
		if got, err := os.ReadFile("out/" + name); err != nil || string(got) != want {
			t.Errorf("%s has %q, want %q: %v", name, got, want, err)
		}
	}
}

func TestASingleDatabaseBringsItsLogsAndNothingElse(t *testing.T) {
	enter(t)
	must(t, write("in/a.db", databaseMagic), write("in/a.db-wal", "w"), write("in/a.db-journal", "j"), write("in/a.db-shm", "s"),
		write("in/text", "t"), write("in/text-wal", "w"), os.Symlink("in/a.db", "link"))
	for path, want := range map[string]string{"in/a.db": "a.db a.db-journal a.db-wal", "link": "link link-journal link-wal", "in/text": "text"} {
		out := t.TempDir()
		must(t, Unpack(bytes.NewReader(packed(t, path)), out, Limits{}))
		if got := strings.Join(slices.Sorted(maps.Keys(tree(t, out))), " "); got != want {
			t.Errorf("%s brought %s, want %s", path, got, want)
		}
	}
}

func TestPackNamesWhatItCannotTake(t *testing.T) {
	enter(t)
	must(t, write("in/a", "a"), syscall.Mkfifo("in/pipe", 0o600))
	wantFault(t, Pack(io.Discard, "in", nil), fault.Invalid, `"pipe" is a socket, pipe or device`)
	wantFault(t, Pack(io.Discard, "in/pipe", nil), fault.Invalid, "pipe or device")
	wantFault(t, Pack(io.Discard, "absent", nil), fault.Invalid, "absent does not exist")
}

func TestAChangeDuringThePackFailsItAndLeavesNoUsableArchive(t *testing.T) {
	later := time.Now().Add(time.Hour)
	for _, c := range []struct {
		name   string
		change func() error
	}{
		{"a", func() error { return write("in/a", "grown") }},
		{"a", func() error { return errors.Join(write("in/a", "A"), os.Chtimes("in/a", later, later)) }},
		{"a", func() error { return os.Remove("in/a") }},
		{"b", func() error { return os.Truncate("in/b", 1) }},
		{"c", func() error { return os.Remove("in/c") }},
		{"new", func() error { return write("in/new", "") }},
	} {
		enter(t)
		must(t, write("in/a", "a"), write("in/b", strings.Repeat("b", 3*copyBuffer)), write("in/c", "c"))
		var archive bytes.Buffer
		err := Pack(&archive, "in", func(done int64) {
			if done == 1+copyBuffer {
				must(t, c.change())
			}
		})
		wantFault(t, err, fault.Conflict, fmt.Sprintf("%q changed", c.name))
		wantFault(t, Unpack(&archive, "out", Limits{}), fault.Invalid, "cut short")
	}
}

func TestArchivesOfOtherToolsAreUnderstood(t *testing.T) {
	enter(t)
	must(t, Unpack(archiveOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "c"}},
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "./late/implied/f", Size: 2, Mode: 0o6751},
		tar.Header{Name: "./late/", Typeflag: tar.TypeDir, Mode: 0o750},
		tar.Header{Name: "./hard", Typeflag: tar.TypeLink, Linkname: "./late/implied/f"},
	), "out", Limits{Bytes: 4, Files: 4}))
	got := tree(t, "out")
	for name, want := range map[string]string{"late": "drwxr-x--- 0 ", "late/implied": "drwxr-xr-x", "hard": "-rwxr-x--x 0 xx"} {
		if !strings.HasPrefix(got[name], want) {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}

func TestAnArchiveCutAnywhereIsRefused(t *testing.T) {
	enter(t)
	must(t, write("in/a", strings.Repeat("a", 512)), write("in/b", "b"))
	plain := packed(t, "in")
	small := zipped(t, plain)
	cuts := [][]byte{small[:len(small)/2], small[:len(small)-1], zipped(t, plain[:len(plain)-1024]), []byte("not a tar")}
	for end := 0; end < len(plain); end += 256 {
		cuts = append(cuts, plain[:end])
	}
	for _, cut := range cuts {
		wantFault(t, Unpack(bytes.NewReader(cut), t.TempDir(), Limits{}), fault.Invalid, "cut short")
	}
	wantFault(t, Unpack(bytes.NewReader(slices.Concat(plain, plain)), "twice", Limits{}), fault.Invalid, "after its end marker")
}

func TestArchivesCannotEscapeTheirFolder(t *testing.T) {
	enter(t)
	must(t, write("outside/kept", "kept"))
	outside, err := filepath.Abs("outside")
	must(t, err)
	before := tree(t, outside)
	link := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}
	for i, headers := range [][]tar.Header{
		{{Name: "../outside/x"}}, {{Name: outside + "/x"}}, {{Name: "a/../../outside/x"}}, {{Name: strings.Repeat("n", 256)}},
		{link, {Name: "link/x"}}, {link, {Name: "link"}}, {link, {Name: "link", Typeflag: tar.TypeDir}},
		{link, {Name: "x", Typeflag: tar.TypeLink, Linkname: "link/kept"}},
		{{Name: "x", Typeflag: tar.TypeLink, Linkname: "../outside/kept"}},
		{{Name: "x", Typeflag: tar.TypeFifo}}, {{Name: "x"}, {Name: "./x"}},
	} {
		wantFault(t, Unpack(archiveOf(t, headers...), fmt.Sprint(i), Limits{}), fault.Invalid, "refused")
	}
	if after := tree(t, outside); !maps.Equal(before, after) {
		t.Errorf("the outside changed: %v", after)
	}
}

func TestLimitsCountHardLinksAndImpliedFolders(t *testing.T) {
	headers := []tar.Header{{Name: "a/f", Size: 10}, {Name: "g", Typeflag: tar.TypeLink, Linkname: "a/f"}}
	wantFault(t, Unpack(archiveOf(t, headers...), t.TempDir(), Limits{Bytes: 19}), fault.TooLarge, "--max-import-size")
	wantFault(t, Unpack(archiveOf(t, headers...), t.TempDir(), Limits{Files: 2}), fault.TooLarge, "more than 2 files")
}
