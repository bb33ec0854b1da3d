//go:build bench

package bench

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestUploadOfAOneLineChangeCostsAboutAReadOfTheFolder(t *testing.T) {
	const rounds, target, mostBytes = 5, 1.5, 2 * megabyte
	miss := misses(t)
	files, size := scaled(t, 13_000), scaled(t, 250*megabyte)
	dir := largeFolder(t, files, size)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	api, sentSoFar := countSent(t, n.API)
	deploy := func() time.Duration {
		began := time.Now()
		n.Run("deploy", "--api", "http://"+api, dir)
		return time.Since(began)
	}
	first := deploy()
	flushDisks()

	var sent, stored []int64
	read := &side{name: "reading and hashing", measure: func() time.Duration { return timeHash(t, dir) }}
	changed := &side{name: "a deploy of one line", measure: func() time.Duration {
		rig.Must(t, os.WriteFile(filepath.Join(dir, "main.js"), fmt.Append(nil, "// change ", len(sent)), 0o644))
		sentBefore, storedBefore := sentSoFar.Load(), storedBuilds(t, n)
		took := deploy()
		sent, stored = append(sent, sentSoFar.Load()-sentBefore), append(stored, storedBuilds(t, n)-storedBefore)
		return took
	}}
	takeTurns(1, rounds, read, changed)
	report(fmt.Sprintf("A one-line change to a build of %d files and %s", files, inMegabytes(size)), read, changed)
	fmt.Printf("the first deploy took %.1f s; a change sends %d KB and stores %d KB\n", first.Seconds(), slices.Max(sent)/kilobyte, slices.Max(stored)/kilobyte)
	if ratio := changed.median() / read.median(); ratio > target {
		miss("a deploy takes %.2f times reading and hashing; the target is %.1f", ratio, target)
	}
	if most := max(slices.Max(sent), slices.Max(stored)); most >= mostBytes || slices.Min(stored) <= 0 {
		miss("a change sent or stored %d bytes; the target is under %d", most, int64(mostBytes))
	}
}

// largeFolder has ten files to a folder, as npm's packages do, and no two alike.
func largeFolder(t *testing.T, files, size int) string {
	dir, random, content := rig.Dir(t), rand.NewChaCha8([32]byte{}), make([]byte, size/files)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "torpor.toml"), []byte("name = 'large'\nrun = ['/bin/true']\n"), 0o644))
	for i := range files {
		// A third is random, so that it compresses as source does.
		_, _ = random.Read(content[:len(content)/3]) // it never fails
		path := filepath.Join(dir, fmt.Sprintf("node_modules/package-%x/lib-%d/file-%x.js", i/50*7919, i/10%5, content[:4]))
		rig.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
	}
	return dir
}

func timeHash(t *testing.T, dir string) time.Duration {
	began, buf := time.Now(), make([]byte, 128<<10)
	rig.Must(t, filepath.WalkDir(dir, func(path string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(sha256.New(), struct{ io.Reader }{file}, buf)
		return errors.Join(err, file.Close())
	}))
	return time.Since(began)
}

func storedBuilds(t *testing.T, n *rig.Node) (bytes int64) {
	for _, folder := range []string{"builds", "contents"} {
		rig.Must(t, filepath.Walk(filepath.Join(n.Data, "store", folder), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				bytes += info.Size()
			}
			return err
		}))
	}
	return bytes
}

type countingWriter struct {
	io.Writer
	total *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.total.Add(int64(len(p)))
	return w.Writer.Write(p)
}

// countSent relays connections to an address, and counts what the clients send.
func countSent(t *testing.T, to string) (address string, sent *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	sent = new(atomic.Int64)
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		node, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		defer func() { _ = node.Close() }()
		// Either copy ends when a side hangs up, and the client reports what that cost it.
		go func() { _, _ = io.Copy(client, node) }()
		_, _ = io.Copy(countingWriter{node, sent}, client)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String(), sent
}
