package data

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/verify/rig"
)

// crowd is several clients that each repeat a request.
type crowd struct {
	s            site
	acknowledged atomic.Int64
	refused      atomic.Int64
	stopped      atomic.Bool
	clients      sync.WaitGroup
}

// gather starts clients that call step, which reports whether its request was acknowledged.
func (s site) gather(clients int, step func(client, turn int) bool) *crowd {
	c := &crowd{s: s}
	for client := range clients {
		c.clients.Go(func() {
			for turn := 0; !c.stopped.Load(); turn++ {
				if step(client, turn) {
					c.acknowledged.Add(1)
				} else {
					c.refused.Add(1)
					time.Sleep(5 * time.Millisecond) // a dead node refuses at once, and this would spin
				}
			}
		})
	}
	s.t.Cleanup(c.stop)
	return c
}

// await waits for count more acknowledgements.
func (c *crowd) await(count int) {
	c.s.t.Helper()
	goal := c.acknowledged.Load() + int64(count)
	rig.Await(c.s.t, fmt.Sprint(count, " more acknowledgements"), func() bool { return c.acknowledged.Load() >= goal })
}

func (c *crowd) stop() {
	c.stopped.Store(true)
	c.clients.Wait()
}

// receipts is what clients were told is saved.
type receipts struct {
	mu      sync.Mutex
	batches int
	rows    []string
	files   map[string]string // path → SHA-256
}

// churn fills the WAL without growing the database, so that kills also fall near checkpoints.
const churn = `CREATE TABLE IF NOT EXISTS churn (id INTEGER PRIMARY KEY, bytes); REPLACE INTO churn VALUES (1, randomblob(150000))`

// write starts 8 clients. A quarter of their writes are uploads, half of them by a rename.
func (r *receipts) write(s site) *crowd {
	r.batches++
	batch := r.batches
	return s.gather(8, func(client, turn int) bool {
		name := fmt.Sprintf("%d-%d-%d", batch, client, turn)
		path := fmt.Sprintf("uploads/%d/%s", batch, name)
		switch (client + turn) % 8 {
		case 0:
			return r.upload(s, path, "", 1+turn*997%20000)
		case 4:
			return r.upload(s, path, path+".part", 1+turn*997%20000)
		case 6:
			return acknowledged(s.n.Post(s.name, "/sql", churn))
		default:
			return r.add(s, name)
		}
	})
}

func (r *receipts) add(s site, row string) bool {
	if !acknowledged(s.n.Post(s.name, "/rows", row)) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = append(r.rows, row)
	return true
}

func (r *receipts) upload(s site, path, via string, size int) bool {
	content := noise(path, size)
	if !acknowledged(s.n.Post(s.name, route("/file", "path", path, "via", via), content)) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files == nil {
		r.files = map[string]string{}
	}
	r.files[path] = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	return true
}

// missing lists the acknowledged rows and files that the host lacks or has wrong.
func (r *receipts) missing(s site) (lost []string) {
	s.t.Helper()
	s.isSound(mainDB)
	present := map[string]bool{}
	for _, row := range s.rows(mainDB) {
		if present[row] {
			s.t.Fatalf("the row %s was sent once and is there twice", row)
		}
		present[row] = true
	}
	for _, row := range r.rows {
		if !present[row] {
			lost = append(lost, row)
		}
	}
	tree := s.tree()
	for path, sum := range r.files {
		if !strings.HasSuffix(tree[url.QueryEscape(path)], sum) {
			lost = append(lost, path)
		}
	}
	return lost
}

func (r *receipts) areHonoured(s site) {
	s.t.Helper()
	if lost := r.missing(s); len(lost) > 0 {
		s.t.Fatalf("%d of %d acknowledged writes are lost, such as %v", len(lost), len(r.rows)+len(r.files), lost[:min(len(lost), 10)])
	}
}
