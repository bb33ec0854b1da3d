package build

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func openCache(t *testing.T, limits Limits) *Cache {
	t.Helper()
	s, err := Open(t.TempDir(), limits)
	must(t, err)
	return s
}

func packedSample(t *testing.T) (*Source, []byte) {
	t.Helper()
	enterSample(t)
	source := scanHere(t)
	var archive bytes.Buffer
	var done int64
	must(t, source.WriteArchive(&archive, func(n int64) { done = n }))
	if done != source.Bytes {
		t.Errorf("progress ended at %d of %d", done, source.Bytes)
	}
	return source, archive.Bytes()
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestABuildSurvivesConcurrentPutsAndARestart(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	source, archive := packedSample(t)
	s := openCache(t, DefaultLimits)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			if _, err := s.Put(source.ID, bytes.NewReader(archive), AnyApp); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	s, err := Open(s.dir, DefaultLimits)
	must(t, err)
	if info, err := s.Get(source.ID); !reflect.DeepEqual(info, Info{source.ID, source.Config, 5, source.Bytes}) {
		t.Errorf("got %+v, %v", info, err)
	}
	t.Chdir(s.Path(source.ID))
	for name, want := range map[string]string{".": "drwxr-xr-x", "lib/empty": "drwxr-xr-x", "app": "-r-xr-xr-x", "lib/é.txt": "-r--r--r--"} {
		if info, err := os.Lstat(name); err != nil || info.Mode().String() != want {
			t.Errorf("%s: %v, %v; want %s", name, info, err, want)
		}
	}
	var again bytes.Buffer
	must(t, write("lib/added.pyc", "cache"), s.Archive(source.ID, &again))
	if !bytes.Equal(again.Bytes(), archive) {
		t.Error("the cache's archive differs from the client's")
	}
	must(t, os.Remove("lib/é.txt"))
	wantFault(t, s.Archive(source.ID, io.Discard), fault.InvalidBuild, "has changed")
}

func TestABuildOfManyFilesAndLongPathsArrivesWhole(t *testing.T) {
	enterSample(t)
	for i := range 100 {
		must(t, write("lib/"+strings.Repeat("ü", i+1), strings.Repeat("x", i*i)))
	}
	source, s := scanHere(t), openCache(t, DefaultLimits)
	r, w := io.Pipe()
	go func() { w.CloseWithError(source.WriteArchive(w, nil)) }()
	_, err := s.Put(source.ID, r, AnyApp)
	must(t, err)
	if stored, err := Scan(s.Path(source.ID)); err != nil || stored.ID != source.ID {
		t.Errorf("stored %+v, %v", stored, err)
	}
}

func TestBadUploadsAreRefusedAndLeaveNothing(t *testing.T) {
	source, archive := packedSample(t)
	for _, c := range []struct {
		id      string
		archive []byte
		limits  Limits
		code    fault.Code
		want    string
	}{
		{"../x", archive, Limits{}, fault.Invalid, "not a build ID"},
		{strings.Repeat("0", 40), archive, Limits{}, fault.InvalidBuild, "contains build " + source.ID},
		{source.ID, archive[:len(archive)/2], Limits{}, fault.InvalidBuild, "cut short"},
		{source.ID, nil, Limits{}, fault.InvalidBuild, "cut short"},
		{source.ID, archive, Limits{Bytes: source.Bytes - 1}, fault.TooLarge, "--max-build-size"},
		{source.ID, archive, Limits{Files: 6}, fault.TooLarge, "--max-build-files"},
	} {
		s := openCache(t, c.limits)
		_, err := s.Put(c.id, bytes.NewReader(c.archive), AnyApp)
		wantFault(t, err, c.code, c.want)
		_, err = s.Get(c.id)
		wantFault(t, err, fault.NotFound, c.id)
		wantEmpty(t, s.dir)
	}
}

func TestArchivesCannotEscapeTheirFolder(t *testing.T) {
	s, out := openCache(t, DefaultLimits), t.TempDir()
	link := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: out}
	for _, headers := range [][]tar.Header{
		{{Name: "../../x"}}, {{Name: out + "/x"}}, {link, {Name: "link/x"}}, {link, {Name: "link/a/x"}}, {link, {Name: "link"}},
		{{Name: "x", Typeflag: tar.TypeLink, Linkname: out + "/x"}}, {{Name: "x", Typeflag: tar.TypeFifo}},
	} {
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		w := tar.NewWriter(zipped)
		for _, header := range headers {
			must(t, w.WriteHeader(&header))
		}
		must(t, w.Close(), zipped.Close())
		_, err := s.Put(strings.Repeat("0", 40), &archive, AnyApp)
		wantFault(t, err, fault.InvalidBuild, "refused")
		wantEmpty(t, s.dir)
		wantEmpty(t, out)
	}
}

func TestOpenClearsUnfinishedUploads(t *testing.T) {
	s := openCache(t, DefaultLimits)
	must(t, os.MkdirAll(s.dir+"/"+scratchPrefix+"1/build", 0o755), write(s.labelPath(strings.Repeat("0", 40)), ""))
	_, err := Open(s.dir, DefaultLimits)
	must(t, err)
	wantEmpty(t, s.dir)
}

func TestSweepSparesKeptAndRecentlyUsedBuilds(t *testing.T) {
	source, archive := packedSample(t)
	s := openCache(t, DefaultLimits)
	sweep := func(keep bool, want ...string) {
		t.Helper()
		if got, err := s.Sweep(func(string) bool { return keep }, time.Now().Add(-time.Hour)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("removed %v, %v; want %v", got, err, want)
		}
	}
	age := func() { must(t, os.Chtimes(s.labelPath(source.ID), time.Time{}, time.Unix(9, 0))) }
	_, err := s.Put(source.ID, bytes.NewReader(archive), AnyApp)
	must(t, err)
	sweep(false)
	age()
	sweep(true)
	_, err = s.Get(source.ID)
	must(t, err)
	sweep(false)
	age()
	sweep(false, source.ID)
	wantEmpty(t, s.dir)
}
