package failover

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	mib          = 1 << 20
	fetchedBytes = "torpor_replication_fetched_bytes_total"
	sentBytes    = "torpor_replication_sent_bytes_total"
	standbyBytes = "torpor_standby_bytes"
)

func (s *site) post(path, body string) string {
	s.w.t.Helper()
	return strings.TrimSpace(s.w.via.Post(s.name, path, body).Is(s.w.t, http.StatusOK).Body)
}

// fill adds incompressible rows to the host's database.
func (s *site) fill(megabytes int) {
	s.w.t.Helper()
	s.post(fmt.Sprint("/fill?mb=", megabytes), "")
}

func (s *site) hasFiller(megabytes int) {
	s.w.t.Helper()
	rig.Equal(s.w.t, "bytes of filler", s.post("/sql", "SELECT sum(length(bytes)) FROM filler"), strconv.Itoa(megabytes*mib))
	rig.Equal(s.w.t, "the integrity check", s.post("/sql", "PRAGMA integrity_check"), "ok")
}

func within(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	t.Logf("%s: %.0f", what, got)
	if got < least || got > most {
		t.Fatalf("%s: got %.0f, want %.0f to %.0f", what, got, least, most)
	}
}

// storedBytes is the size of a host in a directory store.
func (s *site) storedBytes() (total float64) {
	s.w.t.Helper()
	for _, name := range stored(s.w.t, s.w.storeDir(), s.show()) {
		if info, err := os.Stat(filepath.Join(s.w.storeDir(), name)); err == nil {
			total += float64(info.Size())
		}
	}
	return total
}

// awaitStandby returns the one of the nodes that has come to keep a copy of at least a size.
func awaitStandby(t *testing.T, megabytes int, nodes ...*rig.Node) (standby *rig.Node) {
	t.Helper()
	rig.Await(t, "a standby", func() bool {
		for _, n := range nodes {
			if n.Metric(standbyBytes) >= float64(megabytes*mib) {
				standby = n
			}
		}
		return standby != nil
	})
	return standby
}

// withStandby makes a host of 4 MiB. It asks for the standby afterwards, so that the first pass copies everything.
func (w *world) withStandby(on *rig.Node, others ...*rig.Node) (*site, *rig.Node) {
	w.t.Helper()
	s := w.create("ada", on)
	s.fill(4)
	s.post("/file?path=note", "as the app wrote it")
	s.post("/file?path=second", "also needed")
	w.deploy("app", "[data]", "standby = true")
	return s, awaitStandby(w.t, 4, others...)
}

func (s *site) spareOn(n *rig.Node) string {
	return filepath.Join(n.Data, "spares", s.show().Incarnation)
}

func isGone(path string) bool {
	_, err := os.Stat(path)
	return os.IsNotExist(err)
}

func TestAFailoverGoesToTheStandbyAndCostsWhatChanged(t *testing.T) {
	w, a, b := pair(t)
	c := w.join("c", worker)
	s, standby := w.withStandby(a, b, c)
	// Without its copy, the standby would be the last choice.
	w.create("neighbour", standby)
	rig.Equal(t, "the standby that host show names", s.show().Standby, standby.Name)
	fetched, sent := standby.Metric(fetchedBytes), standby.Metric(sentBytes)
	s.fill(1)
	size := s.storedBytes()

	a.Kill()
	w.awaitState(a, "fenced")
	s.isWhole()
	s.isOn(standby)
	s.hasFiller(5)
	within(t, "bytes fetched", standby.Metric(fetchedBytes)-fetched, mib, 1.5*mib)
	within(t, "bytes sent", standby.Metric(sentBytes)-sent, 1, 64<<10)
	within(t, "bytes added to the store", s.storedBytes()-size, 1, 128<<10)

	next := map[*rig.Node]*rig.Node{b: c, c: b}[standby]
	awaitStandby(t, 5, next)
	s.isWholeInTheStore()
}

func TestOnlyAHostOver64MiBHasAStandbyByDefault(t *testing.T) {
	w, a, b := pair(t)
	w.deploy("never", "[data]", "standby = false")
	small, declined, large := w.create("small", a), w.createOf("never", "declined", a), w.create("large", a)
	for _, grown := range []struct {
		*site
		megabytes int
	}{{small, 63}, {declined, 65}, {large, 65}} {
		grown.post("/file?path=sparse", "abcdef")
		grown.post(fmt.Sprint("/fs/truncate?path=sparse&to=", grown.megabytes*mib), "")
	}
	rig.Await(t, "the large host's standby", func() bool { return !isGone(filepath.Join(large.spareOn(b), "data", "ledger.db")) })
	rig.Equal(t, "the small host has no standby", isGone(small.spareOn(b)), true)
	rig.Equal(t, "the host that declines has no standby", isGone(declined.spareOn(b)), true)
}

func TestADamagedStandbyNeverReachesTheApp(t *testing.T) {
	w, a, b := pair(t)
	s, _ := w.withStandby(a, b)
	data := filepath.Join(s.spareOn(b), "data")
	// Each file keeps its size and its time.
	for name, offset := range map[string]int64{"ledger.db": 2 * mib, "note": 0} {
		path := filepath.Join(data, name)
		info, err := os.Stat(path)
		rig.Must(t, err)
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		rig.Must(t, err)
		_, err = file.WriteAt([]byte("damage"), offset)
		rig.Must(t, err)
		rig.Must(t, file.Close())
		rig.Must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	}
	rig.Must(t, os.Remove(filepath.Join(data, "second")))
	rig.Must(t, os.WriteFile(filepath.Join(data, "stray"), []byte("never saved"), 0o644))
	fetched := b.Metric(fetchedBytes)

	a.Kill()
	w.awaitState(a, "fenced")
	s.isWhole()
	s.isOn(b)
	s.hasFiller(4)
	rig.Equal(t, "the damaged file", w.via.Get(s.name, "/file?path=note").Body, "as the app wrote it")
	rig.Equal(t, "the removed file", w.via.Get(s.name, "/file?path=second").Body, "also needed")
	w.via.Get(s.name, "/file?path=stray").Is(t, http.StatusNotFound)
	rig.Equal(t, "damaged rows", s.post("/sql", "SELECT count(*) FROM filler WHERE instr(bytes, CAST('damage' AS BLOB))"), "0")
	within(t, "bytes fetched", b.Metric(fetchedBytes)-fetched, 1, 1.5*mib)
}

func TestAStandbyYieldsToDiskPressureAndGoesWithAPurge(t *testing.T) {
	w, a, b := pair(t)
	s, _ := w.withStandby(a, b)
	spare := s.spareOn(b)

	b.Shutdown()
	b.Launch("--min-free-disk", "1000000GiB")
	b.AwaitReady()
	rig.Await(t, "the standby to go", func() bool { return isGone(spare) })
	s.isWhole()
	rig.Equal(t, "bytes fetched onto a full disk", b.Metric(fetchedBytes), 0)

	b.Shutdown()
	b.Restart()
	awaitStandby(t, 4, b)
	s.do("delete", "--purge", "--yes")
	rig.Await(t, "the purge to remove the standby", func() bool { return isGone(spare) })
	rig.Must(t, filepath.WalkDir(b.Data, func(path string, _ fs.DirEntry, _ error) error {
		rig.Equal(t, path+" is the host's database", filepath.Base(path) == "ledger.db", false)
		return nil
	}))
}

func TestAMoveAndADrainCopyAheadWhileTheSourceServes(t *testing.T) {
	t.Parallel()
	w, bucket := foundOnS3(t, front, nil)
	a, b := w.join("a", worker), w.join("b", worker)
	s := w.create("ada", a)
	s.fill(4)
	readsHost := func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/hosts/")
	}

	for _, step := range []struct {
		from, to *rig.Node
		command  []string
	}{{a, b, []string{"host", "move", s.name, "--node", "b"}}, {b, a, []string{"node", "drain", "b"}}} {
		process, fetched, sent := s.show().PID, step.to.Metric(fetchedBytes), step.to.Metric(sentBytes)
		bucket.delay(step.to, readsHost)
		done := rig.Background(func() rig.Result { return w.via.Try(step.command...) })
		rig.Await(t, "the target to fetch", func() bool { return bucket.delayed(readsHost) })
		s.write()
		s.isOn(step.from)
		rig.Equal(t, "the app's process during the copy", s.show().PID, process)

		bucket.deliver()
		done().Exits(t, 0)
		s.isWhole()
		s.isOn(step.to)
		s.awaitSteady()
		within(t, "bytes fetched", step.to.Metric(fetchedBytes)-fetched, 1, 4.5*mib)
		within(t, "bytes sent", step.to.Metric(sentBytes)-sent, 1, 64<<10)
	}
	s.hasFiller(4)
}

func TestEvictionsMovesAndKillsStoreNoFurtherCopy(t *testing.T) {
	w, a, b := pair(t)
	s := w.create("ada", a)
	s.fill(10)
	for range 5 {
		s.isWholeInTheStore()
		to := map[string]*rig.Node{"a": b, "b": a}[s.show().Node]
		w.awaitState(to, "up")
		s.do("move", "--node", to.Name)
		s.isWhole()
		s.awaitSteady()
		to.Kill()
		to.Restart()
		rig.Await(t, "the host to serve", func() bool { return s.try(w.via).Status == http.StatusOK })
	}
	s.isWholeInTheStore()
	s.hasFiller(10)
	within(t, "epochs", float64(s.show().Epoch), 16, 100)
	within(t, "bytes in the store", s.storedBytes(), 10*mib, 12*mib)
}
