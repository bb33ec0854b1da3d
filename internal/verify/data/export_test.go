package data

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

type member struct {
	*tar.Header
	content string
}

func (s site) exportFile() string {
	s.t.Helper()
	out := filepath.Join(s.t.TempDir(), "export.tar")
	s.n.Run("host", "export", s.name, "--out", out)
	return out
}

// export reads the host's export with a plain tar reader.
func (s site) export() map[string]member {
	s.t.Helper()
	content, err := os.ReadFile(s.exportFile())
	rig.Must(s.t, err)
	members := map[string]member{}
	for archive := tar.NewReader(bytes.NewReader(content)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		rig.Must(s.t, err)
		content, err := io.ReadAll(archive)
		rig.Must(s.t, err)
		members[path.Clean(header.Name)] = member{header, string(content)}
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Must(t, os.WriteFile(path, []byte(content), 0o644))
}

func TestAnExportIsPlainFilesAndWakesNothing(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "one")
	rig.Equal(t, "the rows of a new database", strings.Join(rowsIn(t, s.export()), " "), "one")
	s.add(mainDB, "two")
	s.upload("docs/note", "text")
	s.fs("chmod", "docs/note", "640")
	s.fs("symlink", "latest", "docs/note")
	for _, prepare := range []func(){func() {}, s.sleep, s.evict} {
		prepare()
		state := s.n.Host(ada).State
		members := s.export()
		rig.Equal(t, "the state", s.n.Host(ada).State, state)
		delete(members, ".")
		rig.Equal(t, "members", len(members), 4)
		rig.Equal(t, "the rows", strings.Join(rowsIn(t, members), " "), "one two")
		rig.Equal(t, "the note", members["docs/note"].content, "text")
		rig.Equal(t, "its mode", members["docs/note"].Mode, 0o640)
		rig.Equal(t, "the link", members["latest"].Linkname, "docs/note")
	}
	rig.Equal(t, "starts of the app", s.starts(), 1)
}

func TestAnExportImportsOnAnotherNodeAsTheSameFolder(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.furnish()
	s.add(mainDB, "one", "two")
	want := s.tree()

	elsewhere := deploy(t, rig.Start(t, rig.Options{}), ledger(t)).sibling(bob, "--import", s.exportFile())
	elsewhere.loseDisk()
	elsewhere.hasTree(want)
	elsewhere.add(mainDB, "three")
	elsewhere.hasRows(mainDB, "one", "two", "three")
}

func TestAnImportedFolderKeepsTheRowsInItsWALAndRunsNoInit(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), `init = ["./app", "-add=seed"]`))
	s.add(mainDB, "in-the-wal")
	s.upload("docs/note", "text")
	// This is what a user copies from a server whose app was killed.
	folder := rig.Dir(t)
	rig.Must(t, os.CopyFS(folder, os.DirFS(s.n.HostDir(ada))))
	rig.Equal(t, "the database file alone has the row", strings.Contains(readFile(t, folder+"/"+mainDB), "in-the-wal"), false)

	imported := s.sibling(bob, "--import", folder)
	imported.loseDisk()
	imported.hasRows(mainDB, "seed", "in-the-wal")
	imported.hasFile("docs/note", "text")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(content)
}

func archive(t *testing.T, members ...member) string {
	t.Helper()
	var content strings.Builder
	w := tar.NewWriter(&content)
	for _, m := range members {
		m.Size, m.Mode = int64(len(m.content)), 0o644
		rig.Must(t, w.WriteHeader(m.Header))
		_, err := io.WriteString(w, m.content)
		rig.Must(t, err)
	}
	rig.Must(t, w.Close())
	return content.String()
}

func TestABadImportCreatesNoHostAndWritesNothingOutside(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	outside := rig.Dir(t)
	file := func(name string) member { return member{&tar.Header{Name: name}, noise(name, 4000)} }
	link := member{Header: &tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}}
	for name, content := range map[string]string{
		"not an archive": noise("rubbish", 5000),
		"cut short":      archive(t, file("note"))[:2000],
		"a path upward":  archive(t, file(strings.Repeat("../", 12)+outside[1:]+"/escaped")),
		"through a link": archive(t, link, file("link/escaped")),
	} {
		input := filepath.Join(t.TempDir(), "input.tar")
		writeFile(t, input, content)
		t.Logf("%s: %s", name, s.n.Refuses("invalid", "host", "create", bob, "--app", "app", "--import", input))
		s.n.Refuses("not-found", "host", "show", bob)
		rig.Equal(t, "files outside", len(files(t, outside)), 0)
	}
	s.sibling(bob).hasRows(mainDB)
}

func TestAFailedExportLeavesNoFile(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("photo", noise("photo", 2*mib))
	s.evict()
	rewrite(t, s.largestObject(), flipBit)
	dir := t.TempDir()
	s.n.Try("host", "export", ada, "--out", filepath.Join(dir, "export.tar")).Exits(t, 1)
	rig.Equal(t, "files left", len(files(t, dir)), 0)
}
