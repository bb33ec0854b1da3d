package replica

import (
	"os"
	"testing"

	"torpor/internal/storage/history"
)

// moved stops the host, and brings an empty folder to its newest point. It returns the start of the next epoch there.
func (h *host) moved() Start {
	h.t.Helper()
	h.stop()
	h.opts.Root, h.opts.Work = h.t.TempDir(), h.t.TempDir()
	local := h.opts.History.Copy(h.opts.Root)
	local.Owner = h.opts.Owner
	point, err := local.Newest(h.t.Context(), h.Status().Position)
	check(h.t, err)
	_, err = local.Bring(h.t.Context(), point, nil)
	check(h.t, err)
	return Start{Epoch: point.Epoch + 1, Parent: point, Known: local.Release()}
}

func (h *host) beginWith(start Start) {
	h.t.Helper()
	begun, err := Begin(h.t.Context(), h.opts, start)
	check(h.t, err)
	h.Replica = begun
	h.restartApp()
	h.attach(h)
}

func TestAnEpochOnKnownFilesReadsNothingAndFollowsItsDatabase(t *testing.T) {
	t.Parallel()
	h := withLargeDatabase(t)
	check(t, os.MkdirAll(h.path("a/b"), 0o755))
	h.app.do(order{Op: "append", Path: "a/b/log", Size: 1 << 20})
	h.app.insert("app.db", 10)
	h.step()
	start := h.moved()
	read, sent := h.read.Load(), h.sent.Load()
	h.beginWith(start)
	read, sent = h.read.Load()-read, h.sent.Load()-sent
	if read > 0 || sent > 2000 {
		t.Errorf("the first round read %d bytes, and sent %d", read, sent)
	}
	h.wantRestorable()
	h.wantCheap(func() { h.app.insert("app.db", 500) })
	h.wantRestorable()
	h.wantSavedRows("app.db", 502)
	h.stop()
	h.wake()
}

func TestWhatChangedSinceItWasKnownIsSavedAsItIs(t *testing.T) {
	for name, change := range map[string]func(h *host, start *Start){
		"new content":      func(h *host, _ *Start) { h.write("a/b/file", "TEXT") },
		"a rename":         func(h *host, _ *Start) { h.rename("a", "c") },
		"a missing folder": func(h *host, _ *Start) { h.remove("a") },
		"a file in a folder's place": func(h *host, _ *Start) {
			h.remove("a")
			h.write("a", "text")
		},
		"a file of another point": func(h *host, start *Start) {
			older := start.Parent.Position
			older.Round = 1
			point, err := h.opts.History.Load(h.t.Context(), older)
			check(h.t, err)
			local := h.opts.History.Copy(h.opts.Root)
			_, err = local.Bring(h.t.Context(), point, nil)
			check(h.t, err)
			start.Known = local.Release()
			if start.Known[history.DataFolder+"/a/b/file"] == nil {
				h.t.Fatal("the file is not known")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			check(t, os.MkdirAll(h.path("a/b"), 0o755))
			h.write("a/b/file", "once")
			h.begin()
			h.write("a/b/file", "text")
			h.step()
			start := h.moved()
			change(h, &start)
			h.beginWith(start)
			h.wantRestorable()
		})
	}
}
