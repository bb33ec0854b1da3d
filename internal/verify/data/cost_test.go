package data

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const (
	sentBytes   = "torpor_replication_sent_bytes_total"
	readBytes   = "torpor_replication_read_bytes_total"
	roundsSaved = "torpor_replication_rounds_total"
	scans       = `torpor_replication_fallbacks_total{shortcut="scan"}`
)

// growth returns by how much work raises a metric.
func growth(n *rig.Node, metric string, work func()) int {
	before := n.Metric(metric)
	work()
	return int(n.Metric(metric) - before)
}

func within[T int | int64](t *testing.T, what string, got, least, most T) {
	t.Helper()
	t.Logf("%s: %d", what, got)
	if got < least || got > most {
		t.Fatalf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func TestASparseFileComesBackWithItsHoles(t *testing.T) {
	const size = 512 * mib
	s := deploy(t, start(t), ledger(t))
	s.upload("sparse", "abcdef")
	s.fs("truncate", "sparse", strconv.Itoa(size))
	s.evict()
	s.get("/ping")
	file, err := os.Open(filepath.Join(s.n.HostDir(ada), "sparse"))
	rig.Must(t, err)
	defer func() { _ = file.Close() }()
	var stat syscall.Stat_t
	rig.Must(t, syscall.Fstat(int(file.Fd()), &stat))
	rig.Equal(t, "the size", stat.Size, size)
	within(t, "bytes on the disk", stat.Blocks*512, 1, 16<<10)
	head := make([]byte, 8)
	_, err = file.ReadAt(head, 0)
	rig.Must(t, err)
	rig.Equal(t, "the first bytes", string(head), "abcdef\x00\x00")
	within(t, "bytes in the store", diskUse(t, s.stored()), 1, 64<<10)
}

func TestAnAppendToALargeLogStoresLittle(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	logs := map[string]string{}
	for path, closes := range map[string]string{"open.log": "", "closed.log": "1"} {
		log := route("/append", "path", path, "close", closes)
		logs[path] = noise(path, 3*mib)
		s.post(log, logs[path])
		for i := range 5 {
			line := noise(fmt.Sprint(path, i), 100)
			logs[path] += line
			before := diskUse(t, s.stored())
			read := growth(s.n, readBytes, func() { s.post(log, line) })
			// The first append pays for all that the app has written since the log was last read.
			if closes == "" && i > 0 {
				within(t, "bytes read for an append to "+path, read, 100, 256<<10)
			}
			within(t, "bytes stored for an append to "+path, diskUse(t, s.stored())-before, 100, 64_000)
		}
	}
	s.loseDisk()
	for path, content := range logs {
		s.hasFile(path, content)
	}
}

func TestRowsAddedToAnImportedDatabaseSendKilobytes(t *testing.T) {
	megabytes := setting(t, "TORPOR_IMPORT_MB", 12)
	s := deploy(t, start(t), ledger(t))
	s.fill(mainDB, megabytes)
	imported := s.sibling(bob, "--import", s.exportFile())
	before := diskUse(t, imported.stored())
	want := strings.Fields("a b c d e f g h")
	sent := growth(s.n, sentBytes, func() {
		imported.add(mainDB, want...)
		imported.sleep()
	})
	within(t, "bytes sent", sent, 8, 128<<10)
	within(t, "bytes stored", diskUse(t, imported.stored())-before, 8, 128<<10)
	imported.loseDisk()
	imported.hasRows(mainDB, want...)
	imported.hasFiller(mainDB, megabytes)
}

// A gate that did not read ahead would need a round for each of the answer's hundreds of reads.
func TestALargeAnswerBesideABackgroundWriterArrivesWholeInFewRounds(t *testing.T) {
	n, store := startOnS3(t)
	s := deploy(t, n, ledger(t))
	content := noise("film", 10*mib)
	s.upload("film", content)
	// Rounds follow one another for as long as the node reads ahead. Slow ones keep a busy machine from adding to the count.
	store.SetDelay(150 * time.Millisecond)
	s.post(route("/writer", "every", "10ms"), "")
	before := n.Metric(roundsSaved)
	rig.Await(t, "the writer's rounds", func() bool { return n.Metric(roundsSaved) > before })
	within(t, "rounds during the download", growth(n, roundsSaved, func() { s.hasFile("film", content) }), 0, 20)
}

func TestAHostWithTooManyFoldersIsScannedAndNoOtherIs(t *testing.T) {
	t.Parallel()
	n := rig.Prepare(t, rig.Options{})
	n.Failpoint("few-watches", "node")
	n.Restart()
	greedy := deploy(t, n, ledger(t))
	awake, sleeper := greedy.sibling(bob), greedy.sibling(cyd)
	awake.upload("docs/note", "before")
	sleeper.upload("docs/note", "before")
	sleeper.sleep()

	deep := strings.Repeat("d/", 100) + "note"
	greedy.upload(deep, "first")
	within(t, "scans for the host's own write", growth(n, scans, func() { greedy.upload(deep, "other") }), 1, 100)
	const advice = "too many folders"
	rig.Contains(t, n.Call(http.MethodGet, "/v1/hosts/"+ada, "").Body, advice)
	for _, s := range []site{awake, sleeper} {
		s.upload("docs/new/note", "after")
		rig.Equal(t, s.name+" is scanned", strings.Contains(n.Call(http.MethodGet, "/v1/hosts/"+s.name, "").Body, advice), false)
	}

	homes := []string{awake.home(), sleeper.home(), greedy.home()}
	n.Kill()
	for _, home := range homes {
		rig.Must(t, rig.RemoveAll(home))
	}
	n.Restart()
	greedy.hasFile(deep, "other")
	awake.hasFile("docs/new/note", "after")
	sleeper.hasFile("docs/new/note", "after")
}
