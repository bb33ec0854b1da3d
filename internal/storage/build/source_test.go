package build

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, code fault.Code, text string) {
	t.Helper()
	if fault.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %s: %v; want %s: %s", fault.CodeOf(err), err, code, text)
	}
}

func write(name, text string) error { return os.WriteFile(name, []byte(text), 0o644) }

func runs(program string) error {
	return write("torpor.toml", "name = 'notes'\nrun = ['"+program+"']\n")
}

// enterSample makes a small build the working folder.
func enterSample(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	must(t, runs("./app"), write("app", "#!/bin/sh\n"), os.Chmod("app", 0o755|os.ModeSetuid),
		os.MkdirAll("lib/empty", 0o700), write("lib/é.txt", "text"),
		os.Symlink("/no/such/python", "python"), os.Symlink("../app", "lib/link"))
}

func scanHere(t *testing.T) *Source {
	t.Helper()
	s, err := Scan(".")
	must(t, err)
	return s
}

func TestTheIDFollowsContentAndNothingElse(t *testing.T) {
	enterSample(t)
	id := scanHere(t).ID
	enterSample(t)
	must(t, os.Mkdir(".git", 0o755), write(".git/HEAD", "x"), os.Chtimes("app", time.Time{}, time.Unix(9, 0)), os.Chmod("lib/é.txt", 0o600))
	if scanHere(t).ID != id {
		t.Error("the place, a time, a mode or .git changed the ID")
	}
	for name, change := range map[string]func() error{
		"content": func() error { return write("lib/é.txt", "tExt") },
		"execute": func() error { return os.Chmod("lib/é.txt", 0o755) },
		"rename":  func() error { return os.Rename("lib/é.txt", "lib/e.txt") },
		"folder":  func() error { return os.Remove("lib/empty") },
		"target":  func() error { return errors.Join(os.Remove("python"), os.Symlink("/other", "python")) },
	} {
		enterSample(t)
		must(t, change())
		if scanHere(t).ID == id {
			t.Errorf("%s did not change the ID", name)
		}
	}
}

func TestScanSaysHowToFixABuild(t *testing.T) {
	for want, change := range map[string]func() error{
		"has no torpor.toml": func() error { return os.Remove("torpor.toml") },
		"does not exist":     func() error { return runs("${BUILD_DIR}/gone") },
		"chmod +x":           func() error { return os.Chmod("app", 0o644) },
		"CRLF":               func() error { return write("app", "#!/bin/sh\r\n") },
		"byte-order mark":    func() error { return write("app", "\ufeff#!/bin/sh\n") },
		"is a folder":        func() error { return runs("./lib") },
		"outside the build":  func() error { return runs("../app") },
		"its own string":     func() error { return runs("./app serve") },
		`write "./app"`:      func() error { return runs("app") },
		"pipe or device":     func() error { return syscall.Mkfifo("pipe", 0o600) },
	} {
		enterSample(t)
		must(t, change())
		_, err := Scan(".")
		wantFault(t, err, fault.InvalidBuild, want)
	}
}

func TestProgramsMayBeSymlinksOrLiveOnTheNode(t *testing.T) {
	enterSample(t)
	must(t, write("sh", ""), os.Symlink(".", "self"))
	for _, program := range []string{"lib/link", "./python", "/opt/server", "only-on-the-node", "sh", "${DATA_DIR}/x"} {
		must(t, runs(program))
		if _, err := Scan("self"); err != nil {
			t.Errorf("%s: %v", program, err)
		}
	}
}

func TestAFileThatChangedSinceScanStopsTheArchive(t *testing.T) {
	enterSample(t)
	s := scanHere(t)
	for _, text := range []string{"tExt", "text and more", ""} {
		must(t, write("lib/é.txt", text))
		wantFault(t, s.WriteArchive(io.Discard, nil), fault.InvalidBuild, `"lib/é.txt" changed`)
	}
}
