package build

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"torpor/internal/core/fault"
)

// receive does with an upload what a node does that has no store.
func receive(c *Cache, app, id string, body []byte) (Info, error) {
	upload, err := c.OpenUpload(app, id, bytes.NewReader(body))
	if err != nil {
		return Info{}, err
	}
	draft, err := c.Begin(id, upload.Manifest)
	if err != nil {
		return Info{}, err
	}
	defer draft.Discard()
	if err := upload.Each(draft.Add); err != nil {
		return Info{}, err
	}
	return draft.Install()
}

// send uploads a source with the contents of the named files, or with all.
func send(t *testing.T, c *Cache, s *Source, names ...string) error {
	t.Helper()
	var contents []Content
	for _, name := range names {
		contents = append(contents, s.manifest.Files[name].Content)
	}
	if names == nil {
		contents = s.manifest.Contents()
	}
	var body bytes.Buffer
	must(t, s.WriteUpload(&body, contents, nil))
	_, err := receive(c, s.Config.Name, s.ID, body.Bytes())
	return err
}

func sameFile(t *testing.T, c *Cache, name, one, other string) bool {
	t.Helper()
	a, errA := os.Stat(filepath.Join(c.Path(one), name))
	b, errB := os.Stat(filepath.Join(c.Path(other), name))
	must(t, errA, errB)
	return os.SameFile(a, b)
}

func TestABuildTakesWhatItCanFromItsAppsEarlierOnes(t *testing.T) {
	enterSample(t)
	must(t, write("empty", ""), write("twin", "text"), write("page", "one"))
	c, first := openCache(t, DefaultLimits), scanHere(t)
	must(t, send(t, c, first))

	must(t, write("page", "two"), os.Rename("twin", "moved"))
	second := scanHere(t)
	wantFault(t, send(t, c, second, "app"), fault.Stale, `"page"`)
	must(t, send(t, c, second, "page"))
	if stored, err := Scan(c.Path(second.ID)); err != nil || stored.ID != second.ID {
		t.Errorf("stored %+v, %v", stored, err)
	}
	if !sameFile(t, c, "app", first.ID, second.ID) {
		t.Error("an unchanged file was copied")
	}

	must(t, write("page", "one"))
	third := scanHere(t)
	must(t, os.Chtimes(c.Path(first.ID)+manifestSuffix, time.Time{}, time.Unix(9, 0)), send(t, c, third, "app"))
	if sameFile(t, c, "page", first.ID, third.ID) {
		t.Error("a file that changed back has its earlier time")
	}

	must(t, write("torpor.toml", "name = 'other'\nrun = ['./app']"))
	wantFault(t, send(t, c, scanHere(t), "torpor.toml"), fault.Stale, "lacks")
}

func TestAFileThatAnAppHasChangedIsNotTakenIntoTheNextBuild(t *testing.T) {
	enterSample(t)
	c, first := openCache(t, DefaultLimits), scanHere(t)
	must(t, send(t, c, first))
	changed := filepath.Join(c.Path(first.ID), "lib/é.txt")
	must(t, os.Chmod(changed, 0o644), write(changed, "tExt"), os.Chmod(changed, 0o444), os.Chtimes(changed, time.Time{}, time.Now().Add(time.Second)))
	must(t, write("new", "new"))
	wantFault(t, send(t, c, scanHere(t), "new"), fault.Stale, "é.txt")
}

func TestABuildThatTheFirstReleaseUnpackedIsDescribedAndStored(t *testing.T) {
	source, archive := packedSample(t)
	c := openCache(t, DefaultLimits)
	_, err := c.Put(source.ID, bytes.NewReader(archive), AnyApp)
	label := string(source.manifest.label()) + strings.Join(source.manifest.Files.paths(), "\x00")
	must(t, err, os.Remove(c.Path(source.ID)+manifestSuffix), write(c.labelPath(source.ID), label), write(c.Path(source.ID)+"/added", "x"))
	m, err := c.Manifest(source.ID)
	must(t, err)
	if m.App != "default/notes" || !maps.Equal(m.Files, source.manifest.Files) {
		t.Errorf("got %+v", m)
	}
	for _, app := range []string{"default/other", m.App} {
		if found, err := c.Erase(app, source.ID); err != nil || found != (app == m.App) {
			t.Errorf("erasing it as a build of %s: %t, %v", app, found, err)
		}
	}
	wantEmpty(t, c.dir)
}

func zipped(t testing.TB, m *Manifest, rest ...string) []byte {
	var body bytes.Buffer
	w, err := zstd.NewWriter(&body, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<10))
	if err == nil {
		err = m.Encode(w)
	}
	if err == nil {
		_, err = w.Write([]byte(strings.Join(rest, "")))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return body.Bytes()
}

func TestAnUploadThatLiesIsRefusedAndLeavesNothing(t *testing.T) {
	const text = "name = 'notes'\nrun = ['/bin/true']"
	toml, out := contentOf([]byte(text)), t.TempDir()
	file, hash := Entry{Kind: Plain, Content: noContent}, string(toml.Hash[:])
	image := func(l Listing) *Image { return &Image{Files: l} }
	for want, c := range map[string]struct {
		m    Manifest
		rest []string
	}{
		"escapes its folder":  {m: Manifest{Files: Listing{"../x": file}}},
		"not a clean path":    {m: Manifest{Files: Listing{"a/../x": file}}},
		"through a symlink":   {m: Manifest{Image: image(Listing{"l": {Kind: Symlink, Target: out}, "l/x": file})}},
		"not an earlier file": {m: Manifest{Image: image(Listing{"h": {Kind: HardLink, Target: "/etc/passwd"}})}},
		"as another user":     {m: Manifest{Image: image(Listing{"su": {Kind: Plain, Content: noContent, Mode: 0o4755}})}},
		"past the ids":        {m: Manifest{Image: image(Listing{"f": {Kind: Folder, UID: 1 << 16}})}},
		"impossible size":     {m: Manifest{Files: Listing{"x": {Kind: Plain, Content: Content{Size: -1}}}}},
		"--max-build-size":    {m: Manifest{Files: Listing{"x": {Kind: Plain, Content: Content{Size: 1 << 62}}}}},
		"not have the hash":   {rest: []string{hash, strings.ToUpper(text)}},
		"cut short":           {rest: []string{hash, text[:5]}},
		"sent twice":          {rest: []string{hash, text, hash, text}},
		"names none":          {m: Manifest{Image: image(nil)}, rest: []string{hash, text}},
		"not of \"a/b\"":      {m: Manifest{App: "a/b"}, rest: []string{hash, text}},
	} {
		cache, m := openCache(t, DefaultLimits), c.m
		m.Files = maps.Clone(m.Files)
		if m.Files == nil {
			m.Files = Listing{}
		}
		m.Files["torpor.toml"] = Entry{Kind: Plain, Content: toml}
		if m.App == "" {
			m.App = "default/notes"
		}
		_, err := receive(cache, m.App, m.ID(), zipped(t, &m, c.rest...))
		if code := fault.CodeOf(err); code != fault.InvalidBuild && code != fault.TooLarge || !strings.Contains(err.Error(), want) {
			t.Errorf("got %s: %v; want %s", code, err, want)
		}
		wantEmpty(t, cache.dir)
		wantEmpty(t, out)
	}
}

func TestCompiledPythonStaysValidAndOtherTimesDoNotCount(t *testing.T) {
	const python = "/usr/bin/python3"
	if _, err := os.Stat(python); err != nil {
		t.Skip("there is no " + python)
	}
	enterSample(t)
	var modules []string
	for i := range 50 {
		name := fmt.Sprint("m", i)
		modules = append(modules, name)
		must(t, write(name+".py", "value = 1"), os.Chtimes(name+".py", time.Time{}, time.Unix(1e9+int64(i), 5e8)))
	}
	must(t, write("stale.py", "value = 1"), os.Chtimes("stale.py", time.Time{}, time.Unix(9, 0)))
	must(t, exec.Command(python, "-I", "-m", "compileall", "-q", "--invalidation-mode=timestamp", ".").Run(), write("stale.py", "value = 2"))
	c, source := openCache(t, DefaultLimits), scanHere(t)
	must(t, send(t, c, source), os.Chtimes("stale.py", time.Time{}, time.Unix(99, 0)), os.Chtimes("app", time.Time{}, time.Unix(99, 0)))
	if scanHere(t).ID != source.ID {
		t.Error("a time that no compiled file needs changed the ID")
	}
	run := exec.Command(python, "-E", "-S", "-B", "-v", "-c", "import stale, "+strings.Join(modules, ", ")+"; assert stale.value == 2")
	run.Dir = c.Path(source.ID)
	output, err := run.CombinedOutput()
	must(t, err)
	if stale := strings.Count(string(output), "bytecode is stale"); stale != 1 || strings.Count(string(output), ".pyc matches "+run.Dir) != 50 {
		t.Errorf("%d modules were compiled again:\n%s", stale, output)
	}
	must(t, source.FitArchive())
	if !source.manifest.FitsArchive() || c.Has(source.ID) {
		t.Error("the build for an older cluster has times")
	}
}

func FuzzAManifestStaysInItsFolderAndKeepsItsID(f *testing.F) {
	file := Entry{Kind: Plain, Content: noContent, Modified: time.Unix(5, 6)}
	for _, m := range []Manifest{
		{App: "a", Files: Listing{"d": {Kind: Folder}, "d/f": file, "l": {Kind: Symlink, Target: ".."}, "torpor.toml": file}},
		{Image: &Image{Settings: Settings{User: "x", Ports: []string{"80"}}, Files: Listing{"a": file, "b": {Kind: HardLink, Target: "a"}, "c": {Kind: Folder, Mode: 0o1777, UID: 3}}}},
	} {
		var encoded bytes.Buffer
		if err := m.Encode(&encoded); err != nil {
			f.Fatal(err)
		}
		f.Add(encoded.Bytes())
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := DecodeManifest(bufio.NewReader(bytes.NewReader(encoded)), DefaultLimits)
		if err != nil {
			if !slices.Contains([]fault.Code{fault.InvalidBuild, fault.TooLarge, fault.Conflict}, fault.CodeOf(err)) {
				t.Fatal(err)
			}
			return
		}
		var again bytes.Buffer
		must(t, m.Encode(&again))
		if decoded, err := DecodeManifest(bufio.NewReader(&again), DefaultLimits); err != nil || decoded.ID() != m.ID() {
			t.Fatalf("it changed on its way: %v", err)
		}
		c := openCache(t, DefaultLimits)
		draft, err := c.Begin(m.ID(), m)
		must(t, err)
		must(t, filepath.WalkDir(draft.scratch, func(path string, _ os.DirEntry, err error) error {
			inFolder, _ := filepath.Rel(draft.tree.folder, path)
			inImage, _ := filepath.Rel(draft.tree.image, path)
			if isFrame := strings.HasPrefix(draft.tree.image, path); !isFrame && m.Files[inFolder].Kind == 0 && m.imageFiles()[inImage].Kind == 0 {
				t.Errorf("%s is not in the manifest", path)
			}
			return err
		}))
		draft.Discard()
		wantEmpty(t, c.dir)
	})
}
