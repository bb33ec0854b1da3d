package data

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// startWithFront is start with a bucket whose calls all go through front.
func startWithFront(t *testing.T, front func(w http.ResponseWriter, r *http.Request, bucket http.Handler)) *rig.Node {
	t.Helper()
	t.Parallel()
	bucket := storetest.S3Handler(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(w, r, bucket) }))
	t.Cleanup(server.Close)
	return rig.Start(t, rig.Options{Flags: []string{"--store", storetest.S3URL(server.URL)}, Env: new(storetest.FakeS3).Env()})
}

// awaitCompaction waits for the compaction that follows the start of an epoch.
func (s site) awaitCompaction() {
	s.t.Helper()
	note, epoch := filepath.Join(s.home(), "tidied.json"), s.n.Host(s.name).Epoch
	rig.Await(s.t, "a compaction of "+s.name, func() bool {
		text, err := os.ReadFile(note)
		return err == nil && strings.Contains(string(text), fmt.Sprintf(`"base":{"epoch":%d,`, epoch))
	})
}

func TestEveryWakeFromTheStoreMakesAsManyListings(t *testing.T) {
	var listings atomic.Int64
	s := deploy(t, startWithFront(t, func(w http.ResponseWriter, r *http.Request, bucket http.Handler) {
		if strings.Contains(r.URL.Query().Get("prefix"), "/hosts/") {
			listings.Add(1)
		}
		bucket.ServeHTTP(w, r)
	}), ledger(t))
	var counts []int64
	for i := range 8 {
		s.add(mainDB, fmt.Sprint(i))
		s.evict()
		before := listings.Load()
		s.get("/ping")
		s.awaitCompaction()
		counts = append(counts, listings.Load()-before)
	}
	t.Log("listings by wake:", counts)
	within(t, "listings of the eighth wake", counts[7], 1, counts[1])
	s.hasRows(mainDB, strings.Fields("0 1 2 3 4 5 6 7")...)
}

func TestAWakeWaitsOutACutDownloadAndASlowDown(t *testing.T) {
	const size = 12 * mib
	var cuts, refused, served, slowUntil atomic.Int64
	var slows atomic.Bool
	s := deploy(t, startWithFront(t, func(w http.ResponseWriter, r *http.Request, bucket http.Handler) {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/hosts/") {
			bucket.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		bucket.ServeHTTP(answer, r)
		body := answer.Body.Bytes()
		large := len(body) > 256<<10
		if large && slows.CompareAndSwap(true, false) {
			slowUntil.Store(time.Now().Add(time.Second).UnixNano())
		}
		if time.Now().UnixNano() < slowUntil.Load() {
			refused.Add(1)
			http.Error(w, "<Error><Code>SlowDown</Code><Message>slow down</Message></Error>", http.StatusServiceUnavailable)
			return
		}
		if large && cuts.CompareAndSwap(1, 0) {
			// The answer is shorter than its Content-Length, so the server closes the connection.
			body = body[:len(body)/2]
		}
		served.Add(int64(len(body)))
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body) // the node may have given up
	}), ledger(t))
	content := noise("film", size)
	s.upload("film", content)
	wakeAfter := func(fault func()) {
		s.evict()
		fault()
		served.Store(0)
		s.get("/ping")
		within(t, "bytes downloaded", served.Load(), size, size*3/2)
		s.hasFile("film", content)
		s.awaitCompaction()
	}
	wakeAfter(func() { cuts.Store(1) })
	rig.Equal(t, "cuts that were left to make", cuts.Load(), 0)
	wakeAfter(func() { slows.Store(true) })
	within(t, "calls refused", refused.Load(), 1, 200)
}

func TestASleepersDeletedFileLeavesTheStoreWithoutAWake(t *testing.T) {
	asleep := deploy(t, start(t), configured(ledger(t), "[data]", `retention = "2s"`))
	evicted := asleep.sibling(bob)
	for s, leave := range map[site]func(){asleep: asleep.sleep, evicted: evicted.evict} {
		s.add(mainDB, "kept")
		s.upload("film", noise(s.name, 2*mib))
		within(t, "bytes stored with the file", diskUse(t, s.stored()), 2*mib, 3*mib)
		s.fs("remove", "film", "")
		leave()
	}
	for _, s := range []site{asleep, evicted} {
		folder, starts := s.stored(), s.starts()
		rig.Await(t, "the file of "+s.name+" to leave the store", func() bool { return diskUse(t, folder) < 128<<10 })
		rig.Await(t, "the old points of "+s.name+" to go", func() bool { return len(rig.JSON[[]wire.Point](s.n, "host", "points", s.name)) == 1 })
		rig.Equal(t, "starts of "+s.name, s.starts(), starts)
	}
	for _, s := range []site{asleep, evicted} {
		s.hasRows(mainDB, "kept")
		s.lacksFile("film")
	}
}

func TestARestoreUploadsOnlyWhatTheNewestPointLacks(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	kept, removed := noise("kept", 4*mib), noise("removed", mib)
	s.upload("kept", kept)
	s.upload("removed", removed)
	early := s.point()
	s.fs("remove", "removed", "")
	before := diskUse(t, s.stored())
	s.restore("--point", early)
	within(t, "bytes stored by the restore", diskUse(t, s.stored())-before, mib, mib+128<<10)
	s.evict()
	s.hasFile("kept", kept)
	s.hasFile("removed", removed)
}
