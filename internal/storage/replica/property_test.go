package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/storage/store/storetest"
)

// shuffler changes a folder at random. The system refuses some of its changes,
// such as a file below a file, and that is as good as any other outcome.
type shuffler struct {
	*host
	*rand.Rand
	done map[string]int
}

func (s shuffler) pick(names ...string) string { return names[s.IntN(len(names))] }

func (s shuffler) folder() string { return s.pick(".", ".", "a", "b", "a/a", "a/b") }

func (s shuffler) name() string {
	return path.Join(s.folder(), s.pick("a", "b", "f", "f-journal", "-wal", "odd \xff\n\\name"))
}

// existing returns a name that is in use, if it finds one.
func (s shuffler) existing() (name string) {
	for range 10 {
		name = s.name()
		if s.exists(name) {
			break
		}
	}
	return name
}

func (s shuffler) content() []byte {
	return []byte(strings.Repeat(fmt.Sprint(s.IntN(10)), [...]int{0, 5, 100, 100, 70_000}[s.IntN(5)]))
}

// closeDatabases comes before a move, since the app knows a database by its path.
func (s shuffler) closeDatabases() {
	for _, folder := range []string{".", "a", "b", "a/a", "a/b"} {
		s.app.close(path.Join(folder, "wal.db"))
		s.app.close(path.Join(folder, "delete.db"))
	}
}

func (s shuffler) commit() error {
	journal := s.pick("wal", "wal", "delete")
	name := path.Join(s.folder(), journal+".db")
	if info, err := os.Lstat(s.path(path.Dir(name))); err != nil || !info.IsDir() {
		return fs.ErrNotExist
	}
	s.request(func() {
		s.app.create(name, journal)
		s.app.insert(name, 1+s.IntN(50_000))
		s.app.exec(name, s.pick("SELECT 1", "DELETE FROM t WHERE id % 2 = 0", "UPDATE t SET v = randomblob(9)", "VACUUM", "PRAGMA wal_checkpoint"))
		if s.IntN(3) == 0 {
			s.app.close(name)
		}
	})
	return nil
}

func (s shuffler) appendTo() error {
	f, err := os.OpenFile(s.path(s.name()), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(s.content())
	return errors.Join(err, f.Close())
}

func (s shuffler) change() {
	changes := map[string]func() error{
		"write":   func() error { return os.WriteFile(s.path(s.name()), s.content(), 0o644) },
		"append":  s.appendTo,
		"mkdir":   func() error { return os.MkdirAll(s.path(s.folder()), 0o755) },
		"chmod":   func() error { return os.Chmod(s.path(s.existing()), 0o700|fs.FileMode(s.IntN(0o100))) },
		"symlink": func() error { return os.Symlink(s.pick("no/where", "../no/where"), s.path(s.name())) },
		"remove":  func() error { s.closeDatabases(); return os.RemoveAll(s.path(s.name())) },
		"rename":  func() error { s.closeDatabases(); return os.Rename(s.path(s.existing()), s.path(s.name())) },
		"commit":  s.commit,
	}
	name := s.pick("write", "write", "append", "mkdir", "mkdir", "chmod", "symlink", "remove", "rename", "rename", "commit", "commit")
	if changes[name]() == nil {
		s.done[name]++
	}
}

// failSometimes refuses some calls, and loses the replies of others.
func failSometimes() storetest.Hook {
	var calls atomic.Int64
	return func(context.Context, storetest.Call) error {
		if calls.Add(1)%11 == 0 {
			return errors.New("the store is unwell")
		}
		return nil
	}
}

func TestTheNewestPointEqualsTheFolderAfterEachSave(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := shuffler{host: newHost(t), Rand: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{}}
			s.begin()
			s.Run(s.host)
			for turn := range 20 {
				if seed%2 == 1 {
					s.store.SetHook(failSometimes())
				}
				for range 8 {
					s.change()
				}
				if turn%4 == 3 {
					s.store.SetHook(nil)
					s.stop()
					calls := s.store.Calls()
					s.wake()
					s.save()
					if s.store.Calls() != calls {
						t.Fatal("a wake called the store")
					}
				}
				s.save()
				s.request(s.wantRestorable)
				s.closeDatabases()
			}
			if len(s.done) < 7 || s.done["commit"] == 0 {
				t.Fatalf("too few kinds of change took effect: %v", s.done)
			}
		})
	}
}
