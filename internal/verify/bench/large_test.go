//go:build bench

package bench

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"torpor/internal/verify/rig"
)

// largeFile is the path of a file with that name and size. Its content is random, so that compression saves nothing.
func largeFile(t *testing.T, name string, size int) string {
	return madeOnce(t, name, size, func(path string) {
		file, err := os.Create(path)
		rig.Must(t, err)
		_, err = io.CopyN(file, randomBytes(), int64(size))
		rig.Must(t, err)
		rig.Must(t, file.Close())
	})
}

// largeDatabase is the path of a closed database for the work app, in WAL mode, with size bytes of random rows.
func largeDatabase(t *testing.T, size int) string {
	return madeOnce(t, "app.db", size, func(path string) {
		db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(off)&_pragma=synchronous(off)")
		rig.Must(t, err)
		db.SetMaxOpenConns(1)
		_, err = db.Exec(`CREATE TABLE items (id INTEGER PRIMARY KEY, body BLOB)`)
		rig.Must(t, err)
		random, row := randomBytes(), make([]byte, megabyte)
		for left := size; left > 0; left -= len(row) {
			_, err = io.ReadFull(random, row)
			rig.Must(t, err)
			_, err = db.Exec(`INSERT INTO items (body) VALUES (?)`, row[:min(left, len(row))])
			rig.Must(t, err)
		}
		_, err = db.Exec(`PRAGMA journal_mode = wal`)
		rig.Must(t, err)
		rig.Must(t, db.Close())
	})
}

// smallFileSize is the size of each file of manyFiles.
const smallFileSize = 4000

// manyFiles is the path of a folder with count files of random content, 100 to a subfolder.
func manyFiles(t *testing.T, count int) string {
	return madeOnce(t, "files", count, func(path string) {
		random, content := randomBytes(), make([]byte, smallFileSize)
		for i := range count {
			folder := filepath.Join(path, strconv.Itoa(i/100))
			rig.Must(t, os.MkdirAll(folder, 0o755))
			_, err := io.ReadFull(random, content)
			rig.Must(t, err)
			rig.Must(t, os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), content, 0o644))
		}
	})
}

// madeOnce calls create only for the run's first use of a name and size.
func madeOnce(t *testing.T, name string, size int, create func(path string)) string {
	dir := rig.Shared(fmt.Sprintf("large-%d-%s", size, name))
	_, err := os.Stat(dir)
	if os.IsNotExist(err) {
		// The folder is renamed into place, so that a failure leaves no half of a file for the next benchmark.
		partial := rig.Dir(t)
		create(filepath.Join(partial, name))
		err = os.Rename(partial, dir)
	}
	rig.Must(t, err)
	return filepath.Join(dir, name)
}

func randomBytes() io.Reader { return mathrand.NewChaCha8([32]byte([]byte(rand.Text() + rand.Text()))) }

// startWorkNode starts a node that has the work app, and no host awake.
func startWorkNode(t *testing.T, opts rig.Options) *rig.Node {
	n := rig.Start(t, opts)
	n.Deploy(workApp(t, "work"), "first.localhost")
	n.Run("host", "sleep", "first.localhost")
	return n
}

// createWith creates a host of the work app that starts with a copy of the file at path.
func createWith(n *rig.Node, host, path string) {
	n.Run("host", "create", host, "--app", "work", "--import", path)
}

// flushDisks keeps the write-back of large files out of the timed part.
func flushDisks() { syscall.Sync() }
