package replica

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
)

// notRestored begins the checker's report, by which the mutation test knows it.
const notRestored = "the newest point differs from the folders"

// restore returns the root of the newest point.
func (h *host) restore() string {
	h.t.Helper()
	point, err := h.reader.Newest(h.t.Context(), claim.Position{Epoch: h.Status().Position.Epoch, Round: 1})
	check(h.t, err)
	dir := h.t.TempDir()
	local := h.reader.Copy(dir)
	local.Owner = h.opts.Owner
	_, err = local.Bring(h.t.Context(), point, nil)
	check(h.t, err)
	return dir
}

// ask opens a database that no app has, for one query.
func ask(t *testing.T, path, query string) string {
	t.Helper()
	p := newProgram()
	value, err := p.runSQL(order{Op: "query", Path: path, Text: query})
	check(t, errors.Join(err, p.close(path)))
	return value
}

func (h *host) wantSavedRows(name string, want int) {
	h.t.Helper()
	got := ask(h.t, filepath.Join(h.restore(), history.DataFolder, name), "SELECT count(*) FROM t")
	if got != fmt.Sprint(want) {
		h.t.Fatalf("the restored %s has %s rows, want %d", name, got, want)
	}
}

// recovered returns the bytes that SQLite makes of a copy of a database and its WAL or journal.
func recovered(t *testing.T, path string, main []byte) []byte {
	t.Helper()
	copied := ""
	for _, suffix := range []string{"-wal", "-journal"} {
		data, err := os.ReadFile(path + suffix)
		if errors.Is(err, fs.ErrNotExist) || len(data) == 0 {
			continue
		}
		if copied == "" {
			copied = filepath.Join(t.TempDir(), "copy")
		}
		check(t, errors.Join(err, os.WriteFile(copied+suffix, data, 0o600)))
	}
	if copied == "" {
		return main
	}
	check(t, os.WriteFile(copied, main, 0o600))
	ask(t, copied, "PRAGMA wal_checkpoint")
	main, err := os.ReadFile(copied)
	check(t, errors.Join(err, os.RemoveAll(filepath.Dir(copied))))
	return main
}

// describeTree leaves out the folders named "busy" and "level", which change in the background.
func describeTree(t *testing.T, root string, host *hostdir.Owner) map[string]string {
	t.Helper()
	tree, firstNames := map[string]string{}, map[uint64]string{}
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, root+"/")
		if err != nil || path == root || strings.Contains(name, ".db-") {
			return err
		}
		if !strings.Contains(name, "/") {
			tree[name] = describeXattrs(t, path)
			return nil
		}
		if entry.Name() == "busy" || entry.Name() == "level" {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content string
		switch {
		case entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			content, err = os.Readlink(path)
		default:
			var data []byte
			data, err = os.ReadFile(path)
			if bytes.HasPrefix(data, []byte("SQLite format 3")) {
				data = recovered(t, path, data)
			} else {
				content = fmt.Sprint(info.ModTime().UnixNano())
			}
			content += fmt.Sprintf(" %d bytes %x", len(data), xxh3.Hash(data))
			inode := info.Sys().(*syscall.Stat_t).Ino
			firstNames[inode] = cmp.Or(firstNames[inode], name)
			content += " first named " + firstNames[inode]
		}
		if host != nil {
			stat := info.Sys().(*syscall.Stat_t)
			content += fmt.Sprint(" owned by ", host.Saved(stat.Uid, stat.Gid))
		}
		tree[name] = info.Mode().String() + " " + content + describeXattrs(t, path)
		return err
	}))
	return tree
}

// describeXattrs asks the kernel itself for the attributes that the tests set.
func describeXattrs(t *testing.T, path string) (text string) {
	t.Helper()
	value := make([]byte, 4096)
	for _, name := range []string{"user.a", "user.\xff b"} {
		n, err := unix.Lgetxattr(path, name, value)
		if !errors.Is(err, unix.ENODATA) {
			check(t, err)
			text += fmt.Sprintf(" %s=%x", name, xxh3.Hash(value[:n]))
		}
	}
	return text
}

// wantRestorable compares the newest point with the folders, byte for byte, and returns where it has restored DATA_DIR.
func (h *host) wantRestorable() string {
	h.t.Helper()
	root := h.restore()
	got, want := describeTree(h.t, root, h.opts.Owner), describeTree(h.t, h.opts.Root, h.opts.Owner)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if got[name] != want[name] {
			h.t.Fatalf("%s: %q is %q, want %q", notRestored, name, got[name], want[name])
		}
	}
	return filepath.Join(root, history.DataFolder)
}
