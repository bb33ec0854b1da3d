package replica

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/storage/store/storetest"
)

var (
	seeds     = flag.Uint64("seeds", 3, "how many seeds each property test runs")
	firstSeed = flag.Uint64("first", 0, "the first seed")
)

var journalModes = []string{"wal", "delete", "wal", "truncate", "wal", "persist", "wal", "memory", "wal", "off"}

// shuffler gives random orders to a host's app, and the same to a control that has no replica.
// The system refuses some, such as a file below a file, and must then refuse them for both.
type shuffler struct {
	*host
	*rand.Rand
	control    *app
	controlDir string
	// connected has the databases that the app has open.
	connected map[string]bool
	// bolt and level are the digests that those stores last answered with.
	bolt, level string
	// done counts the orders that took effect.
	done int
}

func pick[T any](s *shuffler, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *shuffler) both(o order) reply {
	s.t.Helper()
	o.Seed = byte(s.Uint32())
	got, want := s.app.try(o), s.control.try(o)
	s.t.Logf("%#v %q", o, got.Err)
	if got != want {
		s.t.Fatalf("the result is %+v, and without a replica %+v", got, want)
	}
	if got.Err == "" {
		s.done++
	}
	return got
}

// restartControl follows a kill of the app.
func (s *shuffler) restartControl() {
	s.t.Log("killed")
	s.control.kill()
	s.control = startApp(s.t, s.controlDir)
	clear(s.connected)
}

// failSometimes refuses some calls, and loses the replies of others.
func failSometimes() storetest.Hook {
	var calls atomic.Int64
	return func(context.Context, storetest.Call) error {
		if calls.Add(1)%23 == 0 {
			return errors.New("the store is unwell")
		}
		return nil
	}
}

// forEachSeed takes turns among this machine's times, coarse times, and a host that has too few watches.
func forEachSeed(t *testing.T, run func(s *shuffler, seed uint64)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			limits, scans := roomy, seed%3 == 2
			if scans {
				limits.WatchesPerTree = 2
			}
			s := &shuffler{host: newHostWithin(t, limits), Rand: rand.New(rand.NewPCG(seed, 0)), connected: map[string]bool{}}
			s.controlDir = filepath.Join(t.TempDir(), "data")
			check(t, errors.Join(os.Mkdir(s.controlDir, 0o700), os.Mkdir(s.controlDir+"/../home", 0o700)))
			s.control = startApp(t, s.controlDir)
			// Without root, most chowns are refused, and owners are not compared.
			if os.Geteuid() == 0 {
				s.opts.Owner = &hostUser
			}
			if seed%3 == 1 {
				s.opts.Times = Times{}
			}
			s.begin()
			s.Run(s.host)
			run(s, seed)
			if s.isScanning() != scans {
				t.Fatalf("scanning is %v", !scans)
			}
		})
	}
}

// shuffle makes changes, and checks each state that Save acknowledges.
func (s *shuffler) shuffle(change func()) {
	const turns = 20
	unwell := s.IntN(3) == 0
	for range turns {
		if unwell {
			s.store.SetHook(failSometimes())
		}
		for range 1 + s.IntN(6) {
			change()
		}
		switch s.IntN(10) {
		case 0:
			s.restartApp()
			s.restartControl()
		case 1:
			s.store.SetHook(nil)
			s.stop()
			calls := s.store.Calls()
			s.wake()
			s.restartControl()
			s.save()
			if s.store.Calls() != calls {
				s.t.Fatal("a wake called the store")
			}
		}
		s.save()
		s.t.Log("saved")
		restored := s.wantRestorable()
		s.wantStores(restored)
		check(s.t, os.RemoveAll(filepath.Dir(restored)))
	}
	if s.done < turns {
		s.t.Fatalf("only %d orders took effect", s.done)
	}
}

// wantStores opens the restored key-value stores.
func (s *shuffler) wantStores(dir string) {
	p := newProgram()
	if s.bolt != "" {
		digest, err := p.putBolt(order{Path: filepath.Join(dir, "bolt")})
		check(s.t, err)
		check(s.t, p.bolt.Close())
		if digest != s.bolt {
			s.t.Fatal(notRestored, "in bbolt")
		}
	}
	if s.level != "" {
		digest, err := p.putLevel(order{Path: filepath.Join(dir, "level")})
		check(s.t, err)
		check(s.t, p.level.Close())
		if digest != s.level {
			s.t.Fatal(notRestored, "in LevelDB")
		}
	}
}

func (s *shuffler) sql(name, text string) { s.both(order{Op: "query", Path: name, Text: text}) }

func (s *shuffler) connect(name, journal string) {
	if s.connected[name] {
		return
	}
	s.connected[name] = true
	s.both(order{Op: "exec", Path: name, Text: fmt.Sprintf(
		"PRAGMA page_size=%d; PRAGMA auto_vacuum=%s; PRAGMA locking_mode=%s; PRAGMA journal_mode=%s; %s; "+
			"PRAGMA synchronous=%s; PRAGMA wal_autocheckpoint=%d; PRAGMA journal_size_limit=%d; PRAGMA cache_size=%d",
		pick(s, 512, 1024, 4096, 8192, 65536), pick(s, "none", "full"), pick(s, "normal", "normal", "exclusive"), journal, createTable,
		pick(s, "off", "off", "normal", "full", "extra"), pick(s, 1, 8, 40, 1000), pick(s, -1, -1, 0, 20_000), pick(s, 5, 2000))})
}

func (s *shuffler) disconnect(names ...string) {
	for _, name := range names {
		delete(s.connected, name)
		s.both(order{Op: "close", Path: name})
	}
}

// value is an expression that gives the app and the control the same bytes.
func (s *shuffler) value() string {
	return fmt.Sprintf("replace(hex(zeroblob(%d)), '00', '%08x')", pick(s, 1, 40, 400, 400, 8000), s.Uint32())
}

func (s *shuffler) useDatabase(journal string) {
	name := pick(s, "a.db", "a.db", "a.db", "a.db#2", "b.db")
	s.connect(name, journal)
	insert := "INSERT INTO t (v) VALUES (" + s.value() + ")"
	s.both(order{Op: "exec", Path: name, Text: pick(s, insert, insert, insert, insert+";"+insert+";"+insert,
		fmt.Sprintf("UPDATE t SET v = %s WHERE id %% 7 = %d", s.value(), s.IntN(7)),
		fmt.Sprintf("DELETE FROM t WHERE id %% 4 = %d", s.IntN(4)),
		"SELECT count(*) FROM t")})
	switch s.IntN(16) {
	case 0, 1:
		s.sql(name, "PRAGMA wal_checkpoint("+pick(s, "PASSIVE", "FULL", "RESTART", "TRUNCATE")+")")
	case 2:
		s.sql(name, "VACUUM")
	case 3:
		s.sql(name, "PRAGMA journal_mode="+pick(s, journalModes...))
	case 4:
		s.sql(name, "ATTACH 'c.db' AS c")
		s.sql(name, "PRAGMA c.journal_mode="+journal)
		s.both(order{Op: "exec", Path: name, Text: "SAVEPOINT s; CREATE TABLE IF NOT EXISTS c.u (v); INSERT INTO u VALUES (" + s.value() + "); " + insert + "; RELEASE s"})
	case 5:
		s.sql(name, "SELECT id, length(v), substr(v, -8) FROM t")
	case 6, 7, 8, 9:
		s.disconnect(name)
	case 10:
		s.changeXattr("setxattr", "a.db")
	}
}

// moveDatabase handles the files as an app's own backup and restore do, with every connection closed.
func (s *shuffler) moveDatabase(journal string) {
	s.disconnect("a.db", "a.db#2", "b.db")
	// A last connection takes away what a killed one has left.
	for _, name := range []string{"a.db", "b.db"} {
		s.connect(name, journal)
		s.disconnect(name)
	}
	s.both(pick(s, order{Op: "copy", Path: "a.db", Text: "backup"}, order{Op: "copy", Path: "backup", Text: "a.db"},
		order{Op: "copy", Path: "b.db", Text: "a.db"}, order{Op: "rename", Path: "a.db", Text: "b.db"},
		order{Op: "rename", Path: "backup", Text: "a.db"}, order{Op: "remove", Path: "b.db"}))
}

func TestEverySeedOfSQLiteRestoresExactly(t *testing.T) {
	forEachSeed(t, func(s *shuffler, seed uint64) {
		var changes uint64
		s.shuffle(func() {
			// New connections ask for the next mode every so often, so that three seeds meet them all.
			journal := journalModes[(3*seed+changes/15)%uint64(len(journalModes))]
			changes++
			if s.IntN(15) == 0 {
				s.moveDatabase(journal)
			} else {
				s.useDatabase(journal)
			}
		})
	})
}

func (s *shuffler) folder() string {
	return pick(s, ".", ".", "a", "b", "a/a", "a/b", "../home", "../paths", "../paths/root")
}

func (s *shuffler) name() string {
	return path.Join(s.folder(), pick(s, "a", "b", "f", "f-journal", "-wal", "odd \xff\n\\name"))
}

// existing returns a name that is in use, if it finds one.
func (s *shuffler) existing() (name string) {
	for range 10 {
		name = s.name()
		if _, err := os.Lstat(filepath.Join(s.controlDir, name)); err == nil {
			break
		}
	}
	return name
}

func (s *shuffler) changeXattr(op, name string) {
	s.both(order{Op: op, Path: name, Text: pick(s, "user.a", "user.a", "user.\xff b"), Size: pick[int64](s, 0, 5, 5, 1000)})
}

func (s *shuffler) changeFiles() {
	size, offset := pick[int64](s, 0, 5, 100, 4096, 70_000), pick[int64](s, 0, 100, 8192, 600_000)
	switch op := pick(s, "write", "write", "patch", "punch", "truncate", "mkdir", "mkdir", "chmod", "chown", "chown", "date", "symlink", "link", "remove", "rename", "rename", "database",
		"setxattr", "setxattr", "setxattr", "removexattr"); op {
	case "write", "symlink", "remove":
		s.both(order{Op: op, Path: s.name(), Size: size})
	case "mkdir":
		s.both(order{Op: op, Path: s.folder()})
	case "setxattr", "removexattr":
		s.changeXattr(op, pick(s, s.existing(), s.existing(), s.folder()))
	case "database":
		name := path.Join(s.folder(), "moves.db")
		s.connect(name, "wal")
		s.sql(name, "INSERT INTO t (v) VALUES ("+s.value()+")")
		s.disconnect(name)
	case "link":
		s.both(order{Op: op, Path: s.existing(), Text: s.name()})
		// A link that is made, written through and removed within one round shows only in the periodic scan.
		s.save()
	default:
		s.both(order{Op: op, Path: s.existing(), Text: s.name(), Offset: offset, Size: size})
	}
}

func TestEverySeedOfFilesRestoresExactly(t *testing.T) {
	forEachSeed(t, func(s *shuffler, _ uint64) { s.shuffle(s.changeFiles) })
}

// changeLinks keeps to a few names, so that most files have several.
func (s *shuffler) changeLinks() {
	name := func() string { return pick(s, "a", "b", "c", "d/a", "d/b", "e/a", "../home/a") }
	o := order{Path: name(), Text: name(), Offset: pick[int64](s, 0, 100, 600_000), Size: pick[int64](s, 0, 100, 70_000)}
	o.Op = pick(s, "link", "link", "link", "link", "write", "patch", "append", "truncate", "chmod", "chown", "setxattr", "remove", "rename", "folder")
	switch o.Op {
	case "link":
		s.both(order{Op: "mkdir", Path: path.Dir(o.Text)})
		s.both(order{Op: "patch", Path: o.Path})
		s.both(order{Op: "remove", Path: o.Text})
		s.both(o)
		// As in changeFiles.
		s.save()
	case "setxattr":
		s.changeXattr(o.Op, o.Path)
	case "folder":
		s.both(pick(s, order{Op: "rename", Path: "d", Text: "e"}, order{Op: "rename", Path: "e", Text: "d"}, order{Op: "remove", Path: "e"}))
	default:
		s.both(o)
	}
}

func TestEverySeedOfHardLinksRestoresExactly(t *testing.T) {
	forEachSeed(t, func(s *shuffler, _ uint64) {
		s.shuffle(s.changeLinks)
		s.store.SetHook(nil)
		s.beginWith(s.moved())
		s.restartControl()
		s.Run(s.host)
		s.wantRestorable()
		s.changeLinks()
		s.save()
		s.wantRestorable()
	})
}

func (s *shuffler) useOpenFiles() {
	put := order{Op: pick(s, "bolt", "level"), Text: fmt.Sprint(s.IntN(30)), Size: pick[int64](s, 10, 3000, 20_000)}
	put.Path = put.Op
	switch s.IntN(14) {
	case 0, 1, 2, 3:
		answer := s.both(put)
		if answer.Err != "" {
			s.t.Fatal(answer.Err)
		}
		*map[string]*string{"bolt": &s.bolt, "level": &s.level}[put.Op] = answer.Value
	case 4, 5, 6, 7:
		s.both(order{Op: "append", Path: "log", Size: pick[int64](s, 1, 100, 5000, 300_000)})
	case 8:
		s.both(order{Op: "copy", Path: "log", Text: "log.1"})
		s.both(order{Op: "truncate", Path: "log", Size: pick[int64](s, 0, 0, 100_000)})
	case 9:
		name := pick(s, "log", "mapped")
		s.both(order{Op: "rename", Path: name, Text: name + ".1"})
	case 10:
		s.both(order{Op: "close", Path: pick(s, "log", "mapped")})
	default:
		s.both(order{Op: "map", Path: "mapped", Offset: pick[int64](s, 0, 10, 30_000), Size: pick[int64](s, 8, 9000)})
	}
}

func TestEverySeedOfStoresLogsAndMappingsRestoresExactly(t *testing.T) {
	forEachSeed(t, func(s *shuffler, _ uint64) { s.shuffle(s.useOpenFiles) })
}

func TestEverySeedBesideABackgroundWriterIsAStateThatTheFoldersHad(t *testing.T) {
	forEachSeed(t, func(s *shuffler, seed uint64) {
		number := func(text string) int64 {
			n, err := strconv.ParseInt(text, 10, 64)
			check(s.t, err)
			return n
		}
		counted := func() int64 { return number(s.app.do(order{Op: "counted"})) }
		s.app.do(order{Op: "mkdir", Path: "busy"})
		s.app.do(order{Op: "count", Text: journalModes[seed%6]})
		var acknowledged int64
		for range 8 {
			s.useDatabase("wal")
			eventually(s.t, "the writer has gone on", func() bool { return counted() > acknowledged })
			acknowledged = counted()
			s.save()
			dir := s.wantRestorable()
			verdict, count, _ := strings.Cut(ask(s.t, dir+"/busy/count.db", "SELECT integrity_check, (SELECT count(*) FROM t) FROM pragma_integrity_check"), " ")
			log, err := os.Stat(dir + "/busy/count.log")
			check(s.t, err)
			rows, lines := number(count), log.Size()/countLine
			if verdict != "ok" || lines < acknowledged || rows != lines && rows != lines+1 {
				s.t.Fatalf("%s: %d were acknowledged, and it has %d rows (%s) and %d lines", notRestored, acknowledged, rows, verdict, lines)
			}
		}
	})
}
