package replica

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"
)

// order is one thing for the app to do. Op is a case of carryOut.
type order struct {
	Op, Path string
	// Text is SQL, a key, an attribute's name or a second path.
	Text string
	// Size bytes that Seed decides go to Offset.
	Offset, Size int64
	Seed         byte
}

func (o order) data() []byte {
	data := make([]byte, o.Size)
	_, _ = rand.NewChaCha8([32]byte{o.Seed}).Read(data) // it cannot fail
	return data
}

// program is what the app has open.
type program struct {
	databases map[string]*sql.DB
	logs      map[string]*os.File
	mappings  map[string][]byte
	bolt      *bbolt.DB
	level     *leveldb.DB
	// counted is the last number that the background writer has finished.
	counted atomic.Int64
}

func newProgram() *program {
	return &program{databases: map[string]*sql.DB{}, logs: map[string]*os.File{}, mappings: map[string][]byte{}}
}

const mappedSize = 64 << 10

func (p *program) carryOut(o order) (string, error) {
	switch o.Op {
	case "exec", "query":
		return p.runSQL(o)
	case "close":
		return "", p.close(o.Path)
	case "append":
		return "", p.appendTo(o)
	case "map":
		return "", p.writeMapped(o)
	case "bolt":
		return p.putBolt(o)
	case "level":
		return p.putLevel(o)
	case "count":
		go p.count(o.Text)
		return "", nil
	case "counted":
		return fmt.Sprint(p.counted.Load()), nil
	}
	return "", changeFile(o)
}

func changeFile(o order) error {
	switch o.Op {
	case "write":
		return os.WriteFile(o.Path, o.data(), 0o644)
	case "patch", "punch":
		f, err := os.OpenFile(o.Path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if o.Op == "punch" {
			err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, o.Offset, o.Size)
		} else {
			_, err = f.WriteAt(o.data(), o.Offset)
		}
		return errors.Join(err, f.Close())
	case "copy":
		data, err := os.ReadFile(o.Path)
		if err != nil {
			return err
		}
		return os.WriteFile(o.Text, data, 0o644)
	case "truncate":
		return os.Truncate(o.Path, o.Size)
	case "mkdir":
		return os.MkdirAll(o.Path, 0o755)
	case "chmod":
		return os.Chmod(o.Path, 0o700|fs.FileMode(o.Seed&0o77))
	case "chown":
		ids := []int{0, 33, 65535, 65536, hostUser.UID}
		return os.Lchown(o.Path, ids[int(o.Seed)%len(ids)], ids[int(o.Seed)/len(ids)%len(ids)])
	case "setxattr":
		return unix.Lsetxattr(o.Path, o.Text, o.data(), 0)
	case "removexattr":
		return unix.Lremovexattr(o.Path, o.Text)
	case "date":
		return os.Chtimes(o.Path, time.Time{}, time.Unix(o.Offset, 1))
	case "symlink":
		return os.Symlink("../no/where", o.Path)
	case "link":
		return os.Link(o.Path, o.Text)
	case "rename":
		return os.Rename(o.Path, o.Text)
	case "remove":
		return os.RemoveAll(o.Path)
	}
	panic("unknown order " + o.Op)
}

func (p *program) runSQL(o order) (value string, err error) {
	db := p.databases[o.Path]
	if db == nil {
		// What follows "#" tells connections to one database apart.
		path, _, _ := strings.Cut(o.Path, "#")
		db, err = sql.Open("sqlite", path+"?_pragma=synchronous(off)")
		if err != nil {
			return "", err
		}
		db.SetMaxOpenConns(1)
		p.databases[o.Path] = db
	}
	if o.Op == "exec" {
		_, err = db.Exec(o.Text)
		return "", err
	}
	rows, err := db.Query(o.Text)
	if err != nil {
		return "", err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	var values []string
	for err == nil && rows.Next() {
		row, cells := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			cells[i] = &row[i]
		}
		err = rows.Scan(cells...)
		values = append(values, row...)
	}
	return strings.Join(values, " "), cmp.Or(err, rows.Err())
}

// close closes whatever was opened at a path.
func (p *program) close(path string) (err error) {
	if db := p.databases[path]; db != nil {
		err = db.Close()
	}
	if log := p.logs[path]; log != nil {
		err = log.Close()
	}
	if mapping := p.mappings[path]; mapping != nil {
		err = unix.Munmap(mapping)
	}
	delete(p.databases, path)
	delete(p.logs, path)
	delete(p.mappings, path)
	return err
}

func (p *program) appendTo(o order) (err error) {
	if p.logs[o.Path] == nil {
		p.logs[o.Path], err = os.OpenFile(o.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, err = p.logs[o.Path].Write(o.data())
	}
	return err
}

// writeMapped keeps the mapping and no descriptor.
func (p *program) writeMapped(o order) error {
	if p.mappings[o.Path] == nil {
		f, err := os.OpenFile(o.Path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		size, err := f.Seek(0, io.SeekEnd)
		if err == nil && size < mappedSize {
			err = f.Truncate(mappedSize)
		}
		if err == nil {
			p.mappings[o.Path], err = unix.Mmap(int(f.Fd()), 0, mappedSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		}
		if err != nil {
			return err
		}
	}
	copy(p.mappings[o.Path][o.Offset:], o.data())
	return nil
}

// putBolt sets a key, if the order has one, and returns a digest of the store.
func (p *program) putBolt(o order) (digest string, err error) {
	if p.bolt == nil {
		p.bolt, err = bbolt.Open(o.Path, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
		if err != nil {
			return "", err
		}
	}
	sum := sha256.New()
	err = p.bolt.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte("b"))
		if err == nil && o.Text != "" {
			err = bucket.Put([]byte(o.Text), o.data())
		}
		if err != nil {
			return err
		}
		return bucket.ForEach(func(key, value []byte) error {
			sum.Write(key)
			sum.Write(value)
			return nil
		})
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// putLevel is like putBolt. The small buffer keeps the store compacting in the background.
func (p *program) putLevel(o order) (digest string, err error) {
	if p.level == nil {
		p.level, err = leveldb.OpenFile(o.Path, &opt.Options{WriteBuffer: 16 << 10, NoSync: true})
	}
	if err == nil && o.Text != "" {
		err = p.level.Put([]byte(o.Text), o.data(), nil)
	}
	if err != nil {
		return "", err
	}
	sum, entries := sha256.New(), p.level.NewIterator(nil, nil)
	defer entries.Release()
	for entries.Next() {
		sum.Write(entries.Key())
		sum.Write(entries.Value())
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), entries.Error()
}

// countLine is what the background writer appends for each row.
const countLine = 2048

// count is the background writer: it adds a row to a database and then a line to a log, for ever.
func (p *program) count(journal string) {
	own := newProgram()
	must := func(o order) string {
		value, err := own.carryOut(o)
		if err != nil {
			panic(err)
		}
		return value
	}
	must(order{Op: "exec", Path: "busy/count.db", Text: "PRAGMA wal_autocheckpoint=20; PRAGMA journal_mode=" + journal + "; CREATE TABLE t (v)"})
	for n := int64(1); ; n++ {
		must(order{Op: "exec", Path: "busy/count.db", Text: "INSERT INTO t VALUES (randomblob(500))"})
		must(order{Op: "append", Path: "busy/count.log", Size: countLine})
		p.counted.Store(n)
		time.Sleep(time.Duration(n%4) * time.Millisecond)
	}
}
