package replica

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func TestARoundWhoseReplyWasLostIsSentAgainUnchanged(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	var keys []string
	h.store.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op != storetest.Put || !call.After {
			return nil
		}
		keys = append(keys, call.Key)
		if len(keys) == 1 {
			return errors.New("the reply was lost")
		}
		return nil
	})
	h.write("file", "first")
	h.app.insert("app.db", 10)
	if h.round(t.Context(), false) == nil || h.Status().Err == nil {
		t.Fatal("the failure went unnoticed")
	}
	h.write("file", "second")
	h.app.insert("app.db", 10)
	h.step()
	if text, _ := os.ReadFile(filepath.Join(h.restore(), "data/file")); len(keys) != 2 || keys[0] != keys[1] || string(text) != "first" {
		t.Fatalf("sent %q, and the file reads %q", keys, text)
	}
	h.wantSavedRows("app.db", 4)
	h.Run(h)
	h.save()
	h.wantRestorable()
}

// hearing is an observer that calls a function for each round and each note.
type hearing struct {
	Observer
	hear func(what string)
}

func (o hearing) Saved(claim.Position, int64) { o.hear("a round") }
func (o hearing) Note(text string)            { o.hear(text) }

func TestARoundIsReportedBeforeItsAnswersLeave(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	before := h.Status().Position
	h.write("file", "text")
	wanted := h.due()
	h.store.SetHook(func(context.Context, storetest.Call) error { return errors.New("the store is down") })
	if h.round(t.Context(), false) == nil {
		t.Fatal("the failure went unnoticed")
	}
	h.store.SetHook(nil)
	var heard []string
	h.Replica.opts.Observer = hearing{h, func(what string) {
		heard = append(heard, what)
		h.due() // an answer that comes now must wait too
		if h.saved.Load() >= wanted {
			t.Errorf("the answers left before the observer heard %q", what)
		}
		if what == "a round" && h.Status().Position == before {
			t.Error("the status lacks the round that the observer hears of")
		}
	}}
	h.step()
	if !slices.Equal(heard, []string{"changes are being saved again", "a round"}) || h.saved.Load() < wanted {
		t.Fatalf("the observer heard %q, and %d of %d changes count as saved", heard, h.saved.Load(), wanted)
	}
}

func TestAMarkerPlantedDuringAnUploadFailsItsWaiters(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	before := h.Status().Position
	h.store.SetHook(func(ctx context.Context, call storetest.Call) error {
		if call.Op == storetest.Put && call.After {
			return store.Fence(ctx, h.store.Store, enrollment)
		}
		return nil
	})
	h.Run(h)
	h.app.insert("app.db", 10)
	for range 2 {
		if err := h.Save(t.Context()); !errors.Is(err, store.ErrFenced) {
			t.Fatalf("Save gave %v", err)
		}
	}
	<-h.Broken()
	h.pause()
	h.app.kill()
	if err := h.Close(t.Context()); !errors.Is(err, store.ErrFenced) || h.Status().Position != before {
		t.Fatalf("Close gave %v at %s", err, h.Status().Position)
	}
}

func TestCloseCanBeRepeatedUntilTheStoreIsBack(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.store.SetHook(func(context.Context, storetest.Call) error { return errors.New("the store is down") })
	h.write("file", "text")
	h.app.insert("app.db", 200<<10)
	h.app.kill()
	if h.Close(t.Context()) == nil {
		t.Fatal("Close succeeded with no store")
	}
	h.store.SetHook(nil)
	h.stop()
	h.wake()
	h.wantRestorable()
}

func TestChangesWhoseEventsWereDroppedAreSaved(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	check(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	h := withDatabase(t)
	h.write("same size", "old text, not short")
	h.write("gone", "")
	h.write("0", "")
	h.write("1", "")
	h.stop()
	h.wake()
	// The watcher's sink waits for mu, so the kernel's queue fills.
	h.mu.Lock()
	for i := range limit + 4096 {
		err = os.Chmod(h.path(strconv.Itoa(i%2)), 0o644)
		if err != nil {
			break
		}
	}
	err = errors.Join(err, os.WriteFile(h.path("same size"), []byte("new text, not short"), 0o644),
		os.Remove(h.path("gone")), os.MkdirAll(h.path("new/folder"), 0o755))
	answer := h.app.try(order{Op: "exec", Path: "app.db", Text: "INSERT INTO t (v) VALUES (1)"})
	h.mu.Unlock()
	if err != nil || answer.Err != "" {
		t.Fatal(err, answer.Err)
	}
	h.save()
	h.wantRestorable()
	h.write("new/folder/file", "text")
	h.save()
	h.wantRestorable()
}

func TestResumeRefusesAFolderThatWasChanged(t *testing.T) {
	for name, change := range map[string]func(*host, *claim.Position){
		"a file removed":   func(h *host, _ *claim.Position) { h.remove("file") },
		"a file rewritten": func(h *host, _ *claim.Position) { h.write("file", "other text") },
		"the WAL removed":  func(h *host, _ *claim.Position) { h.remove("app.db-wal") },
		"a commit made":    func(h *host, _ *claim.Position) { startApp(h.t, h.path(".")).insert("app.db", 10) },
		"another position": func(_ *host, at *claim.Position) { at.Round++ },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withDatabase(t)
			h.write("file", "text")
			h.stop()
			at := h.Status().Position
			change(h, &at)
			if _, err := Resume(h.opts, at); !errors.Is(err, ErrChanged) {
				t.Fatalf("Resume gave %v", err)
			}
		})
	}
}

func TestAPanicInARoundBreaksOnlyItsHost(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.Replica.opts.Guard = func(context.Context) error { panic("an assertion") }
	h.Run(h)
	h.app.insert("app.db", 10)
	if err := h.Save(t.Context()); err == nil || !strings.Contains(err.Error(), "an assertion") {
		t.Fatalf("Save gave %v", err)
	}
	if err := h.Close(t.Context()); !errors.Is(err, ErrFolderUnusable) {
		t.Fatalf("Close gave %v, and so the folder would be used again", err)
	}
}

func TestFilesThatAreOnlyNamedLikeSQLitesAreSaved(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.begin()
	for _, name := range []string{"notes", "notes-wal", "notes-shm", "-wal", "-shm", "-journal"} {
		h.write(name, "text that is no database")
	}
	h.step()
	h.wantRestorable()
}

func TestAnEpochWithAParentUploadsOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.app.insert("app.db", 2<<20)
	h.app.do(order{Op: "write", Path: "large", Size: 4 << 20})
	h.write("gone", "text")
	h.step()
	h.stop()
	parent, err := h.opts.History.Parent(t.Context(), h.Status().Position)
	check(t, err)
	check(t, changeFile(order{Op: "patch", Path: h.path("large"), Offset: 1 << 20, Size: 10, Seed: 1}))
	h.remove("gone")
	h.write("new", "text")
	h.sent.Store(0)
	h.Replica, err = Begin(t.Context(), h.opts, Start{Epoch: 2, Parent: parent, Folded: h.Folded()})
	check(t, err)
	if sent := h.sent.Load(); sent > 2*blocks.WindowSize {
		t.Fatalf("the new epoch sent %d bytes", sent)
	}
	h.wantRestorable()
	h.restartApp()
	h.Run(h)
	h.app.insert("app.db", 10)
	h.save()
	h.wantRestorable()
}

func TestAnswersDoNotWaitForTrailingFiles(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.opts.Trailing = []string{"logs"}
	h.app.do(order{Op: "mkdir", Path: "logs"})
	h.begin()
	// With no loop, a Save that waited would time out.
	h.write("logs/today", "text")
	h.save()
	h.Run(h)
	eventually(t, "the timer has saved the file", func() bool { return h.Status().Position.Round > 1 })
	h.wantRestorable()
	for _, move := range [][2]string{{"logs/today", "kept"}, {"kept", "logs/old"}} {
		h.rename(move[0], move[1])
		h.save()
		h.wantRestorable()
	}
	h.write("logs/last", "text")
	h.stop()
	h.wantRestorable()
}

// ranAsNobody runs root's test in a process of another user, and reports whether it did.
func ranAsNobody(t *testing.T) bool {
	t.Helper()
	if os.Getuid() != 0 {
		return false
	}
	nobody := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$")
	nobody.Dir, nobody.Env = "/", []string{}
	nobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	output, err := nobody.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
	return true
}

func TestAnUnreadableFileKeepsAnswersBackUntilItCanBeRead(t *testing.T) {
	t.Parallel()
	if ranAsNobody(t) {
		return
	}
	h := newHost(t)
	h.opts.MaxWait = time.Millisecond
	h.begin()
	check(t, os.WriteFile(h.path("secret"), []byte("text"), 0o200))
	h.step()
	err := h.Save(t.Context())
	if err == nil || !strings.Contains(err.Error(), `"secret" is not saved`) || !h.Status().Incomplete {
		t.Fatalf("Save gave %v, with the status %+v", err, h.Status())
	}
	check(t, os.Chmod(h.path("secret"), 0o600))
	h.step()
	h.save()
	h.wantRestorable()
	if status := h.Status(); status.Err != nil || status.Incomplete {
		t.Fatalf("the status is still %+v", status)
	}
}
