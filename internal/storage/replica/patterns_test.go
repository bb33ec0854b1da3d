package replica

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAPathIsShownAsItsPatternIsWritten(t *testing.T) {
	for name, shown := range map[string]string{
		"data/a/b": "a/b", "data/paths/root": "paths/root", "home/.npm": "~/.npm",
		"paths/root/var/lib/x": "/var/lib/x", "paths/build/uploads": "./uploads",
	} {
		if Shown(name) != shown || rooted([]string{shown})[0] != name {
			t.Errorf("%q is shown as %q, and the pattern %q means %q", name, Shown(name), shown, rooted([]string{shown}))
		}
	}
}

func TestThePathsFolderIsSavedFromWhenItAppears(t *testing.T) {
	h := newHost(t)
	h.opts.Exclude = []string{"/var/cache/**", "./tmp"}
	h.begin()
	h.stop()
	if _, err := os.Lstat(filepath.Join(h.restore(), "paths")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a host without paths is restored with them: %v", err)
	}
	resumed, err := Resume(h.opts, h.Status().Position)
	check(t, err)
	h.Replica = resumed
	saved := map[string]bool{"root/var/lib/x": true, "root/var/cache/x": false, "build/uploads/x": true, "build/tmp/x": false, "seeded/x": true}
	for name := range saved {
		check(t, os.MkdirAll(filepath.Dir(h.path("../paths/"+name)), 0o755))
		h.write("../paths/"+name, name)
	}
	check(t, syscall.Mkfifo(h.path("../paths/root/var/lib/pipe"), 0o600))
	h.restartApp()
	h.Run(h)
	h.save()
	restored := h.restore()
	for name, want := range saved {
		text, _ := os.ReadFile(filepath.Join(restored, "paths", name))
		if got := string(text) == name; got != want {
			t.Errorf("%s is saved: %v", name, got)
		}
	}
	if problems := h.Status().Problems; len(problems) > 0 {
		t.Errorf("the problems are %q", problems)
	}
}
