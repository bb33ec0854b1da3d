package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// upload writes the body to "?path=", by way of "?via=" and a rename if given.
func upload(_ http.ResponseWriter, r *http.Request) error {
	path, via := param(r, "path"), param(r, "via")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if via == "" {
		return writeFile(path, r.Body)
	}
	if err := writeFile(via, r.Body); err != nil {
		return err
	}
	return os.Rename(via, path)
}

func writeFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func download(w http.ResponseWriter, r *http.Request) error {
	content, err := os.ReadFile(param(r, "path"))
	if errors.Is(err, fs.ErrNotExist) {
		http.NotFound(w, r)
		return nil
	}
	if err == nil {
		_, err = w.Write(content)
	}
	return err
}

// changeTree does one operation on "?path=", with "?to=" as its other operand.
// For setxattr that is NAME=VALUE.
func changeTree(_ http.ResponseWriter, r *http.Request) error {
	path, to := param(r, "path"), param(r, "to")
	switch op := r.PathValue("op"); op {
	case "mkdir":
		return os.MkdirAll(path, 0o755)
	case "remove":
		return os.RemoveAll(path)
	case "rename":
		return os.Rename(path, to)
	case "symlink":
		return os.Symlink(to, path)
	case "link":
		return os.Link(path, to)
	case "setxattr":
		name, value, _ := strings.Cut(to, "=")
		return unix.Setxattr(path, name, []byte(value), 0)
	case "removexattr":
		return unix.Removexattr(path, to)
	case "fifo":
		return syscall.Mkfifo(path, 0o644)
	case "copy":
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(to, content, 0o644)
	case "truncate":
		size, err := strconv.ParseInt(to, 10, 64)
		if err != nil {
			return err
		}
		return os.Truncate(path, size)
	case "chmod":
		mode, err := strconv.ParseUint(to, 8, 32)
		if err != nil {
			return err
		}
		return os.Chmod(path, fs.FileMode(mode))
	default:
		return fmt.Errorf("unknown operation %q", op)
	}
}

// describeTree answers a JSON object with an entry for everything in the
// folder: its mode, then a file's SHA-256 or a link's target, then any extended attributes.
// Keys are escaped as in a query, since a name need not be UTF-8. Open databases are left out,
// because closing one of their files would drop SQLite's locks.
func (a *app) describeTree(w http.ResponseWriter, _ *http.Request) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	tree := map[string]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." || a.isOpen(path) {
			return err
		}
		about, err := describe(path, entry)
		xattrs, xattrErr := describeXattrs(path)
		tree[url.QueryEscape(path)] = about + xattrs
		return errors.Join(err, xattrErr)
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(tree)
}

func (a *app) isOpen(path string) bool {
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		path = strings.TrimSuffix(path, suffix)
	}
	return a.open[path] != nil
}

func describe(path string, entry fs.DirEntry) (string, error) {
	info, err := entry.Info()
	switch {
	case err != nil:
		return "", err
	case info.Mode().IsRegular():
		content, err := os.ReadFile(path)
		return fmt.Sprintf("%s %x", info.Mode(), sha256.Sum256(content)), err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return "-> " + target, err
	default:
		return info.Mode().String(), nil
	}
}

// describeXattrs returns ` "NAME"="VALUE"` for each user.* attribute, in order.
func describeXattrs(path string) (text string, err error) {
	buf := make([]byte, 64<<10)
	n, err := unix.Llistxattr(path, buf)
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(strings.SplitSeq(string(buf[:n]), "\x00")) {
		if !strings.HasPrefix(name, "user.") {
			continue
		}
		n, err := unix.Lgetxattr(path, name, buf)
		if err != nil {
			return "", err
		}
		text += fmt.Sprintf(" %q=%q", name, buf[:n])
	}
	return text, nil
}
