package nodedir

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path, name string) *Dir {
	t.Helper()
	d, err := Open(path, name, "east")
	check(t, err)
	t.Cleanup(func() { _ = d.Close() }) // the test may have closed it
	return d
}

func refused(t *testing.T, path string, code fault.Code, naming string) {
	t.Helper()
	if _, err := Open(path, "n2", "west"); fault.CodeOf(err) != code || !strings.Contains(err.Error(), naming) {
		t.Fatalf("got %v, want %s naming %q", err, code, naming)
	}
}

func holding(t *testing.T, name, text string) string {
	path := t.TempDir()
	check(t, os.Chmod(path, 0o755))
	check(t, os.WriteFile(filepath.Join(path, name), []byte(text), 0o600))
	return path
}

func mode(t *testing.T, path string) os.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return info.Mode().Perm()
}

func TestAFolderKeepsTheIdentityOfItsFirstStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	if Exists(path) {
		t.Fatal("a node exists before its first start")
	}
	first := open(t, path, "n1")
	first.Roles, first.Stage = []string{"worker"}, Joining
	check(t, first.Save())
	check(t, first.Close())
	if again := open(t, path, "other"); !reflect.DeepEqual(again.Identity, first.Identity) || again.ID == "" || again.Name != "n1" || !Exists(path) {
		t.Errorf("%+v became %+v", first.Identity, again.Identity)
	}
}

func TestAFolderInUseIsRefusedUnderAnyPathUntilItIsReleased(t *testing.T) {
	path, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(path, link))
	first := open(t, path, "n1")
	refused(t, path, fault.Conflict, "in use by another daemon")
	refused(t, link, fault.Conflict, "in use by another daemon")
	check(t, first.Close())
	open(t, link, "n1")
}

func TestSomeoneElsesFolderIsRefusedAndLeftAsItWas(t *testing.T) {
	path := holding(t, "thesis.txt", "years of work")
	refused(t, path, fault.Invalid, "thesis.txt")
	refused(t, filepath.Join(path, "thesis.txt"), fault.Invalid, "--data")
	if entries, err := os.ReadDir(path); err != nil || len(entries) != 1 || mode(t, path) != 0o755 {
		t.Errorf("the folder has %v and mode %o: %v", entries, mode(t, path), err)
	}
}

func TestAFreshVolumeOrAnInterruptedFirstStartIsTakenAndClosedToOthers(t *testing.T) {
	for _, name := range []string{"lost+found", lockFile, ".tmp-123"} {
		if d := open(t, holding(t, name, ""), "n1"); mode(t, d.Path) != 0o700 {
			t.Errorf("with %s the mode is %o", name, mode(t, d.Path))
		}
	}
}

func TestANewerOrDamagedIdentityIsRefusedByNameAndKept(t *testing.T) {
	for _, c := range []struct {
		text   string
		code   fault.Code
		naming string
	}{
		{`{"format": 200, "id": "x"}`, fault.Invalid, "folder format 200"},
		{`{"id": {"shape": "new"}, "format": 200}`, fault.Invalid, "folder format 200"},
		{`{"format": 1}`, fault.Invalid, "names no node id"},
		{`{"format": 1, "i`, fault.Invalid, identityFile},
	} {
		path := holding(t, identityFile, c.text)
		// The second try would meet the lock if the first had kept it.
		for range 2 {
			refused(t, path, c.code, c.naming)
		}
		if text, err := os.ReadFile(filepath.Join(path, identityFile)); err != nil || string(text) != c.text {
			t.Errorf("%s became %s: %v", c.text, text, err)
		}
	}
}

func TestTheAdminTokenIsPrivateAndLastsUntilItsFileIsReplaced(t *testing.T) {
	d := open(t, t.TempDir(), "n1")
	file := filepath.Join(d.Path, tokenFile)
	token := func() string {
		token, err := d.AdminToken()
		check(t, err)
		return token
	}
	first := token()
	if first == "" || token() != first || mode(t, file) != 0o600 {
		t.Errorf("the token is %q, then %q, with mode %o", first, token(), mode(t, file))
	}
	check(t, os.WriteFile(file, []byte("\ufeff"+first+"\r\n"), 0o600))
	if token() != first {
		t.Errorf("a byte-order mark and CRLF give %q", token())
	}
	check(t, os.Remove(file))
	if token() == first {
		t.Error("the token outlives its file")
	}
}
