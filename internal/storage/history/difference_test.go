package history

import (
	"bytes"
	"strings"
	"testing"

	"torpor/internal/storage/blocks"
)

func TestOnlyContentMakesADifferenceBetweenTwoPoints(t *testing.T) {
	const db, text = "app.db", "prices"
	pages := bytes.Repeat([]byte{7}, blocks.WindowSize+blocks.Size)
	database := func(w *writer, changedAt ...int) {
		data := bytes.Clone(pages)
		for _, at := range changedAt {
			data[at]++
		}
		w.folder[db] = data
		change := w.difference(db, db, data)
		change.Database = true
		w.change(change)
	}
	for name, step := range map[string]struct {
		change func(*writer)
		want   string
	}{
		"the same bytes":        {func(w *writer) { w.file(text, []byte("12 euros")) }, ""},
		"other bytes":           {func(w *writer) { w.file(text, []byte("13 euros")) }, text},
		"a zero more":           {func(w *writer) { w.file(text, []byte("12 euros\x00")) }, text},
		"a new file":            {func(w *writer) { w.file("marker", nil) }, "marker"},
		"a removed file":        {func(w *writer) { w.remove(text) }, text},
		"SQLite's own notes":    {func(w *writer) { database(w, 18, 27, 95) }, ""},
		"SQLite's own files":    {func(w *writer) { w.file(db+"-journal", []byte("spent")); w.file(db+"-wal", nil) }, ""},
		"user_version":          {func(w *writer) { database(w, 27, 63) }, db},
		"a page near the start": {func(w *writer) { database(w, 27, 5000) }, db},
		"a later page":          {func(w *writer) { database(w, blocks.WindowSize+1) }, db},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, newMemory())
			database(w)
			w.file(text, []byte("12 euros"))
			w.save()
			before := w.newest()
			step.change(w)
			w.save()
			got, err := before.FirstDifference(t.Context(), w.newest())
			ok(t, err)
			if strings.TrimPrefix(got, DataFolder+"/") != step.want {
				t.Errorf("the first difference is %q, want %q", got, step.want)
			}
		})
	}
}

func TestPidFilesAndTheLogsOfNpmAreNoChangeOfData(t *testing.T) {
	w := newWriter(t, newMemory())
	inHome := func(path string) {
		w.change(Change{Entry: Entry{Path: HomeFolder + path, Kind: Folder, Mode: 0o755, ModTime: w.now}})
	}
	logged := func(path string) {
		change := w.difference(path, path, []byte("npm start"))
		change.Path = HomeFolder + path
		w.change(change)
	}
	difference := func(before *Point) string {
		found, err := before.FirstDifference(t.Context(), w.newest())
		ok(t, err)
		return found
	}
	w.file("app.pid", []byte("17"))
	w.file("gone.pid", []byte("18"))
	w.save()
	before := w.newest()

	w.file("app.pid", []byte("29"))
	w.file("new.pid", []byte("30"))
	w.remove("gone.pid")
	inHome("")
	inHome("/.npm")
	logged("/.npm/debug-0.log")
	w.save()
	if found := difference(before); found != "" {
		t.Errorf("a start counts as a change of %q", found)
	}
	logged("/.npmrc")
	w.save()
	if found, want := difference(before), HomeFolder+"/.npmrc"; found != want {
		t.Errorf("the change is %q, want %q", found, want)
	}
}
