package stored

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// firstRelease unpacks the archive whose hosts are in format 1.
// Every copy has the same node id, and a daemon kills the processes of any other with its id. So no two tests of it run in parallel.
func firstRelease(t *testing.T) (folder string, said notes) {
	t.Helper()
	dir := unpack(t, "testdata/1.tar.gz")
	text, err := os.ReadFile(filepath.Join(dir, notesFile))
	rig.Must(t, err)
	return filepath.Join(dir, nodeFolder), rig.Decode[notes](t, string(text))
}

func TestAHostInFormat1RestoresToEachOfItsPointsUnwoken(t *testing.T) {
	folder, said := firstRelease(t)
	n := rig.Start(t, options(t, folder, said.flags()...))
	n.Token = said.Token
	epoch := n.Host(asleep).Epoch
	// Each row was acknowledged by itself, so each number of rows has a point.
	later, counts := said.Data[asleep]["/rows"], map[int]bool{}
	for i, point := range rig.JSON[[]wire.Point](n, "host", "points", asleep) {
		name := fmt.Sprintf("point-%d.localhost", i)
		n.Run("host", "restore", asleep, "--point", point.ID, "--as", name)
		rows := n.Get(name, "/rows").Is(t, http.StatusOK).Body
		if !strings.HasPrefix(later, rows) {
			t.Fatalf("point %s has the rows %q, and the next one %q", point.ID, rows, later)
		}
		if point.ID == said.Earlier {
			holds(t, n, name, said.EarlierData)
		}
		later, counts[strings.Count(rows, "\n")] = rows, true
	}
	for count := range strings.Count(said.Data[asleep]["/rows"], "\n") {
		rig.Equal(t, fmt.Sprint("a point has ", count+1, " rows"), counts[count+1], true)
	}
	rig.Equal(t, "the epoch of the original", n.Host(asleep).Epoch, epoch)
}

// trap is a bucket that stalls one host at a step. Its steps are the first read, and the moments before and after each upload.
type trap struct {
	bucket http.Handler
	// prefix is the host's folder, once the trap is set.
	prefix atomic.Pointer[string]
	left   atomic.Int64
	read   sync.Once
	sprung atomic.Bool
}

func (p *trap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	prefix := p.prefix.Load()
	if prefix == nil || !strings.Contains(r.URL.Path, *prefix) {
		p.bucket.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	counts := r.Method == http.MethodPut
	if !counts {
		p.read.Do(func() { counts = true })
	}
	if counts && p.stalls(r) {
		return
	}
	// The server keeps a short answer back until this handler returns.
	p.bucket.ServeHTTP(w, r)
	if r.Method == http.MethodPut {
		p.stalls(r)
	}
}

// stalls counts a step. From the chosen one on, it returns only when the caller is dead.
func (p *trap) stalls(r *http.Request) bool {
	if p.left.Add(-1) >= 0 {
		return false
	}
	p.sprung.Store(true)
	<-r.Context().Done()
	return true
}

// newTrap serves a copy of a directory store, and returns the value for --store.
func newTrap(t *testing.T, store string, step int) (*trap, string) {
	t.Helper()
	p := &trap{bucket: storetest.S3Handler(t)}
	p.left.Store(int64(step))
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	rig.Must(t, fs.WalkDir(os.DirFS(store), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(store, key))
		rig.Must(t, err)
		put, err := http.NewRequest(http.MethodPut, server.URL+"/"+storetest.Bucket+"/cluster/"+key, bytes.NewReader(content))
		rig.Must(t, err)
		rig.Fetch(server.Client(), put).Is(t, http.StatusOK)
		return nil
	}))
	return p, storetest.S3URL(server.URL)
}

func TestAKillAtAnyStepOfTheFirstWakeFromFormat1LosesNothing(t *testing.T) {
	for _, host := range []string{asleep, evicted} {
		t.Run(host, func(t *testing.T) {
			step := 0
			for killed := true; killed; step++ {
				killed = false
				t.Run(fmt.Sprint(step), func(t *testing.T) { killed = killFirstWake(t, host, step) })
			}
			// The new epoch uploads at least its first round and its live record.
			rig.Equal(t, "the wake had at least four steps", step > 4, true)
		})
	}
}

// killFirstWake reports whether the wake got as far as the step.
func killFirstWake(t *testing.T, host string, step int) bool {
	folder, said := firstRelease(t)
	trap, url := newTrap(t, filepath.Join(folder, "store"), step)
	opts := options(t, folder, append(said.flags(), "--store", url)...)
	opts.Env = append(opts.Env, new(storetest.FakeS3).Env()...)
	n := rig.Start(t, opts)
	n.Token = said.Token
	before, points := n.Host(host), rig.JSON[[]wire.Point](n, "host", "points", host)
	prefix := "/hosts/" + before.Incarnation + "/"
	trap.prefix.Store(&prefix)

	var answered atomic.Bool
	wake := rig.Background(func() rig.Reply {
		defer answered.Store(true)
		return n.Get(host, "/ping")
	})
	rig.Await(t, "the step or the answer", func() bool { return trap.sprung.Load() || answered.Load() })
	early := !answered.Load()
	n.Kill()
	if reply := wake(); !early {
		reply.Is(t, http.StatusOK)
	}
	rig.Await(t, "the app to die with its daemon", func() bool { return len(n.Processes(host)) == 0 })
	trap.prefix.Store(nil)
	n.Restart()
	n.Token = said.Token

	holds(t, n, host, said.Data[host])
	// Only an epoch in format 2 takes a round.
	n.Post(host, "/rows", "later").Is(t, http.StatusOK)
	rig.Equal(t, "a new epoch has begun", n.Host(host).Epoch > before.Epoch, true)
	n.Run("host", "evict", host)
	holds(t, n, host, map[string]string{"/rows": said.Data[host]["/rows"] + "later\n"})
	listed := n.Run("host", "points", host, "--json")
	for _, point := range points {
		rig.Contains(t, listed, fmt.Sprintf("%q", point.ID))
	}
	n.Run("verify", host)
	return early
}
