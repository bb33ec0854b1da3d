package replica

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

const linkedSize = 1 << 20

// withLinks returns an attached host whose one file has the names a, b and c. Its loop is not running.
func withLinks(t *testing.T, trailing ...string) *host {
	t.Helper()
	h := newHost(t)
	h.opts.Trailing = trailing
	h.app.do(order{Op: "write", Path: "b", Size: linkedSize})
	h.app.do(order{Op: "link", Path: "b", Text: "a"})
	h.app.do(order{Op: "link", Path: "b", Text: "c"})
	h.begin()
	return h
}

func wantOneFile(t *testing.T, a, b string) {
	t.Helper()
	first, err := os.Stat(a)
	check(t, err)
	second, err := os.Stat(b)
	check(t, err)
	if !os.SameFile(first, second) {
		t.Fatalf("%s: %s and %s are two files", notRestored, a, b)
	}
}

func TestAFileWithSeveralNamesIsStoredAndCountedOnce(t *testing.T) {
	t.Parallel()
	h := withLinks(t)
	// The folders count too.
	countedOnce := func() bool { return h.Bytes()/linkedSize == 1 }
	if sent, read := h.sent.Load(), h.read.Load(); sent > linkedSize+2000 || read != linkedSize || !countedOnce() {
		t.Errorf("sent %d bytes, read %d, and counted %d", sent, read, h.Bytes())
	}
	for _, o := range []order{
		{Op: "patch", Path: "c", Size: 10, Seed: 1}, {Op: "remove", Path: "a"}, {Op: "link", Path: "c", Text: "0"},
		{Op: "rename", Path: "0", Text: "z"}, {Op: "patch", Path: "z", Size: 10, Seed: 2}, {Op: "remove", Path: "b"}, {Op: "remove", Path: "c"},
	} {
		sent := h.sent.Load()
		h.app.do(o)
		h.step()
		if sent = h.sent.Load() - sent; sent > 6000 || !countedOnce() {
			t.Errorf("%+v sent %d bytes, and %d are counted", o, sent, h.Bytes())
		}
		h.wantRestorable()
	}
}

func TestHardLinksOutliveASleepAndAMoveUnread(t *testing.T) {
	t.Parallel()
	h := withLinks(t)
	h.stop()
	h.wake()
	start := h.moved()
	read, sent := h.read.Load(), h.sent.Load()
	h.beginWith(start)
	if read, sent = h.read.Load()-read, h.sent.Load()-sent; read > 0 || sent > 2000 {
		t.Errorf("the first round read %d bytes, and sent %d", read, sent)
	}
	wantOneFile(t, h.path("a"), h.path("c"))
	h.app.do(order{Op: "patch", Path: "c", Size: 10, Seed: 1})
	h.step()
	h.wantRestorable()
}

func TestTrailingNamesKeepTheirContentWhenTheFirstNameGoes(t *testing.T) {
	t.Parallel()
	h := withLinks(t, "b", "c")
	h.stop()
	h.wake()
	h.remove("a")
	h.save()
	h.wantRestorable()
}

func TestADatabaseWithASecondNameKeepsItAndItsCommits(t *testing.T) {
	for _, link := range []string{"a-link", "z-link"} {
		t.Run(link, func(t *testing.T) {
			t.Parallel()
			h := withLargeDatabase(t)
			h.app.do(order{Op: "link", Path: "app.db", Text: link})
			h.step()
			h.forgetClosed()
			h.wantCheap(func() { h.app.insert("app.db", 10) })
			h.wantSavedRows("app.db", 501)
			h.wantSavedRows(link, 501)

			// A write through the other name is no checkpoint, even beside a commit.
			patch := order{Op: "patch", Path: link, Offset: 200*4096 + 3000, Size: 10}
			h.app.insert("app.db", 10)
			h.app.do(patch)
			h.step()
			restored := h.restore() + "/data/"
			wantOneFile(t, restored+"app.db", restored+link)
			saved, err := os.ReadFile(restored + "app.db")
			check(t, err)
			if !bytes.HasPrefix(saved[patch.Offset:], patch.data()) {
				t.Fatal(notRestored)
			}
			h.remove(link)
			h.step()
			h.wantRestorable()
		})
	}
}

func TestNoShortcutHidesAWriteThroughAnUnsavedName(t *testing.T) {
	for name, c := range map[string]struct {
		file string
		then func(h *host, link string)
	}{
		"a database":                          {"app.db", func(*host, string) {}},
		"a database whose other name is gone": {"app.db", func(h *host, link string) { check(h.t, os.Remove(link)) }},
		"a database with a later commit":      {"app.db", func(h *host, _ string) { h.app.insert("app.db", 10) }},
		"a log with a later line":             {"log", func(h *host, _ string) { h.app.do(order{Op: "append", Path: "log", Size: 10}) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withLargeDatabase(t)
			h.app.insert("app.db", 10)
			h.app.do(order{Op: "append", Path: "log", Size: 2 << 20})
			h.step()
			link := filepath.Join(t.TempDir(), "link")
			h.app.do(order{Op: "link", Path: c.file, Text: link})
			h.app.do(order{Op: "patch", Path: link, Offset: 200*4096 + 3000, Size: 10, Seed: 1})
			c.then(h, link)
			h.step()
			check(t, h.saveAll(t.Context()))
			h.wantRestorable()
		})
	}
}

func TestAWriteThroughADescriptorWhoseNameIsGoneIsWaitedFor(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.begin()
	h.Run(h)
	h.app.do(order{Op: "append", Path: "temporary"})
	h.app.do(order{Op: "link", Path: "temporary", Text: "final"})
	h.app.do(order{Op: "remove", Path: "temporary"})
	h.save()
	h.app.do(order{Op: "append", Path: "temporary", Size: 10})
	h.save()
	h.wantRestorable()
}

func TestASleepingFolderWhoseLinksBecameCopiesIsNotTrusted(t *testing.T) {
	t.Parallel()
	h := withLinks(t)
	h.stop()
	info, err := os.Stat(h.path("c"))
	check(t, err)
	h.remove("c")
	check(t, changeFile(order{Op: "copy", Path: h.path("a"), Text: h.path("c")}))
	check(t, os.Chtimes(h.path("c"), info.ModTime(), info.ModTime()))
	if _, err := Resume(h.opts, h.Status().Position); !errors.Is(err, ErrChanged) {
		t.Fatalf("the wake gives %v", err)
	}
}
