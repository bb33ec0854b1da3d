package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func newDir(t *testing.T) (store.Store, string) {
	root := filepath.Join(t.TempDir(), "store")
	must(t, os.Mkdir(root, 0o700))
	return storetest.Open(t, store.DirURL(root)), root
}

func wantEntries(t *testing.T, folder string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s contains %q, want %q", folder, got, want)
	}
}

func TestTheRootIsMadeOnlyOnRequest(t *testing.T) {
	base := t.TempDir()
	root := filepath.Join(base, "new", "odd ?#%20é")
	_, err := store.Open(t.Context(), store.DirURL(root), store.Options{})
	says(t, err, "does not exist")
	wantEntries(t, base)
	s, err := store.Open(t.Context(), store.DirURL(root), store.Options{Create: true})
	must(t, err)
	must(t, errors.Join(s.Put(t.Context(), "k", nil), s.Close()))
	wantEntries(t, root, "k")
}

func TestEveryCallFailsOnceThePathLeadsElsewhere(t *testing.T) {
	for name, change := range map[string]func(string) error{
		"renamed":   func(root string) error { return os.Rename(root, root+".old") },
		"removed":   os.RemoveAll,
		"replaced":  func(root string) error { return errors.Join(os.Rename(root, root+".old"), os.Mkdir(root, 0o700)) },
		"recreated": func(root string) error { return errors.Join(os.RemoveAll(root), os.Mkdir(root, 0o700)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, root := newDir(t)
			must(t, store.Enroll(t.Context(), s, first))
			must(t, change(root))
			allSay(t, s, "unmounted, moved, removed or replaced")
			wantEntries(t, root)
		})
	}
}

func TestAPutFailsIfTheRootMovesDuringIt(t *testing.T) {
	s, root := newDir(t)
	store.SetFlush(s, func(*os.File) error {
		_ = os.Rename(root, root+".old") // only the first can succeed
		return nil
	})
	says(t, s.Put(t.Context(), "k", nil), "moved")
}

func TestAnEmptiedDirectoryNeverLooksUnfenced(t *testing.T) {
	s, root := newDir(t)
	must(t, store.Enroll(t.Context(), s, first))
	must(t, os.RemoveAll(filepath.Join(root, "enrollments")))
	says(t, store.Unfenced(t.Context(), s, first), "emptied")
}

func TestAPutFlushesWhatItMustAndNoMore(t *testing.T) {
	s, root := newDir(t)
	put := func(key, failOn string, want ...string) {
		t.Helper()
		var got []string
		store.SetFlush(s, func(f *os.File) error {
			name := filepath.Base(f.Name())
			if strings.HasPrefix(name, "+tmp-") {
				name = "data"
			}
			if _, err := os.Stat(filepath.Join(root, key)); err == nil {
				got = append(got, "visible")
			}
			got = append(got, name)
			if name == failOn {
				return syscall.EIO
			}
			return nil
		})
		if err := s.Put(t.Context(), key, []byte("x")); (err != nil) != (failOn != "") || !slices.Equal(got, want) {
			t.Errorf("put %s flushed %q, want %q: %v", key, got, want, err)
		}
	}
	put("a/b/1", "", "data", ".", "a", "visible", "b")
	put("a/b/2", "", "data", "visible", "b")
	put("a/b/3", "data", "data")
	put("a/b/4", "b", "data", "visible", "b")
	// The folder is left made but not durable, so the next writer owes that flush.
	put("a/c/1", "a", "data", "a")
	put("a/c/2", "", "data", "a", "visible", "c")
	wantEntries(t, root, "a")
}

func TestAPutStartsAgainWhenItsFolderIsPruned(t *testing.T) {
	s, root := newDir(t)
	other := storetest.Open(t, store.DirURL(root))
	var pruned bool
	store.SetFlush(s, func(f *os.File) error {
		if f.Name() != "a" || pruned {
			return nil
		}
		pruned = true
		defer wantEntries(t, filepath.Join(root, "a"))
		return other.Delete(t.Context(), "a/b/other")
	})
	must(t, s.Put(t.Context(), "a/b/k", nil))
	wantEntries(t, filepath.Join(root, "a/b"), "k")
	if !pruned {
		t.Error("the folder was never pruned")
	}
	must(t, s.Delete(t.Context(), "a/b/k"))
	wantEntries(t, root)
}

func TestACallerCanLeaveAHungDisk(t *testing.T) {
	s, _ := newDir(t)
	ctx, cancel := context.WithCancel(t.Context())
	hung, resumed := make(chan struct{}), make(chan struct{})
	store.SetFlush(s, func(*os.File) error {
		cancel()
		<-hung
		close(resumed)
		return nil
	})
	if err := s.Put(ctx, "k", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(hung)
	<-resumed
}

func TestLeftoversAreHiddenAndStaleOnesRemoved(t *testing.T) {
	s, root := newDir(t)
	old := time.Now().Add(-2 * time.Hour)
	for _, name := range []string{"+tmp-busy", "+tmp-stale", "README"} {
		must(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
		if name != "+tmp-busy" {
			must(t, os.Chtimes(filepath.Join(root, name), old, old))
		}
	}
	must(t, os.MkdirAll(filepath.Join(root, "empty/too"), 0o700))
	folders, err := s.Folders(t.Context(), "")
	if keys := storetest.Keys(t, s, "", ""); keys != nil || folders != nil || err != nil {
		t.Errorf("listed %q and %q: %v", keys, folders, err)
	}
	must(t, s.Put(t.Context(), "k", nil))
	wantEntries(t, root, "+tmp-busy", "README", "empty", "k")
}

func TestAFolderTooLongForOneReadListsInOrder(t *testing.T) { listsInOrder(t, 2000) }

func listsInOrder(t *testing.T, objects int) {
	s, root := newDir(t)
	var want []string
	for i := range objects {
		want = append(want, fmt.Sprintf("%06d", i))
		// Links are far quicker to make than files.
		if name := filepath.Join(root, want[i]); i%1000 == 0 {
			must(t, os.WriteFile(name, nil, 0o600))
		} else {
			must(t, os.Link(filepath.Join(root, want[i-1]), name))
		}
	}
	if got := storetest.Keys(t, s, "", want[9]); !slices.Equal(got, want[10:]) {
		t.Errorf("listed %d keys, sorted: %v", len(got), slices.IsSorted(got))
	}
}

func TestPutsShareAFlushOfTheirFoldersParentButNeverOneThatBeganTooEarly(t *testing.T) {
	const late = 8
	s, root := newDir(t)
	must(t, s.Put(t.Context(), "a/k", nil))
	var flushes atomic.Int32
	begun, resume := make(chan struct{}), make(chan struct{})
	store.SetFlush(s, func(f *os.File) error {
		if f.Name() != "a" {
			return nil
		}
		if flushes.Add(1) > 1 {
			return syscall.EIO
		}
		close(begun)
		<-resume
		return nil
	})
	early, later := make(chan error, 1), make(chan error, late)
	go func() { early <- s.Put(t.Context(), "a/early/k", nil) }()
	<-begun
	for i := range late {
		go func() { later <- s.Put(t.Context(), fmt.Sprintf("a/%d/k", i), nil) }()
	}
	for store.AwaitingFlush(t, s, filepath.Join(root, "a")) <= late {
		time.Sleep(time.Millisecond)
	}
	close(resume)
	must(t, <-early)
	for range late {
		if err := <-later; !errors.Is(err, syscall.EIO) {
			t.Errorf("a put whose folder was never made durable gave: %v", err)
		}
	}
	// A caller is counted a moment before it joins the others, so a straggler may have a flush of its own.
	if count := flushes.Load(); count > late {
		t.Errorf("%d puts flushed the parent %d times", 1+late, count)
	}
}
