package datafolder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"torpor/internal/core/fault"
)

const (
	databaseMagic = "SQLite format 3\x00"
	journalMagic  = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
)

// logSuffixes name the files that contain part of a database's state. SQLite
// rebuilds the -shm from the -wal.
var logSuffixes = []string{"-journal", "-wal"}

// CheckDatabases checks the integrity of every file below dir that has a SQLite
// header, and returns how many there are. Damage is a fault.DataDamaged that
// names each damaged file, as shown spells its path. It changes modes and applies
// logs, so dir must be a scratch copy.
func CheckDatabases(ctx context.Context, dir string, shown func(path string) string) (count int, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = root.Close() }()
	names, err := findDatabases(ctx, root, ".")
	if err != nil {
		return 0, err
	}
	var damaged []error
	for _, name := range names {
		finding, err := examine(ctx, root, name, checkIntegrity)
		if ctx.Err() != nil {
			return len(names), ctx.Err()
		} else if err != nil {
			return len(names), fmt.Errorf("check the database %q: %w", shown(name), err)
		}
		if finding != "" {
			damaged = append(damaged, fault.New(fault.DataDamaged, "the database %q fails its integrity check: %s", shown(name), finding))
		}
	}
	return len(names), errors.Join(damaged...)
}

// findDatabases lists the databases at or below name. It also gives the owner
// access to any file or folder whose mode denies it.
func findDatabases(ctx context.Context, root *os.Root, name string) ([]string, error) {
	info, err := root.Lstat(name)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	needed := fs.FileMode(0o600)
	if info.IsDir() {
		needed = 0o700
	} else if !info.Mode().IsRegular() {
		return nil, nil
	}
	if mode := info.Mode().Perm(); mode&needed != needed {
		if err := root.Chmod(name, mode|needed); err != nil {
			return nil, err
		}
	}
	if !info.IsDir() {
		if is, err := isDatabase(root, name); err != nil || !is {
			return nil, err
		}
		return []string{name}, nil
	}
	children, err := readNames(root, name)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, child := range children {
		below, err := findDatabases(ctx, root, child)
		if err != nil {
			return nil, err
		}
		found = append(found, below...)
	}
	return found, nil
}

func isDatabase(root *os.Root, name string) (bool, error) {
	f, err := openFile(root, name)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	head, err := io.ReadAll(io.LimitReader(f, int64(len(databaseMagic))))
	return string(head) == databaseMagic, err
}

// examine calls inspect on a database through hard links in a folder of their own,
// because SQLite opens no path over 512 bytes.
func examine(ctx context.Context, root *os.Root, name string, inspect func(context.Context, string) (string, error)) (finding string, err error) {
	stage := ".check-" + rand.Text()
	if err := root.Mkdir(stage, 0o700); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, root.RemoveAll(stage)) }()
	short := path.Join(stage, "db")
	for _, suffix := range append([]string{""}, logSuffixes...) {
		if info, err := root.Lstat(name + suffix); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := root.Link(name+suffix, short+suffix); err != nil {
			return "", err
		}
	}
	if err := detachJournal(root, short+"-journal"); err != nil {
		return "", err
	}
	file, err := filepath.Abs(filepath.Join(root.Name(), short))
	if err != nil {
		return "", err
	}
	return inspect(ctx, file)
}

// detachJournal makes a journal of a transaction over several databases stand
// alone. Such a journal ends with the absolute path of a file in the original
// folder, which SQLite would read and then delete.
func detachJournal(root *os.Root, name string) error {
	f, err := root.OpenFile(name, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	tail := make([]byte, len(journalMagic))
	end, err := f.Seek(0, io.SeekEnd)
	at := end - int64(len(tail))
	if err != nil || at <= 0 {
		return err
	}
	if _, err := f.ReadAt(tail, at); err != nil || string(tail) != journalMagic {
		return err
	}
	_, err = f.WriteAt(make([]byte, len(tail)), at)
	return err
}
