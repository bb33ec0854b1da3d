package data

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// walBound is twice the size at which SQLite makes a checkpoint.
const walBound = 8 * mib

// wal watches a write-ahead log from outside.
type wal struct {
	t       *testing.T
	path    string
	largest int64
	// salts has a key for each pass through the file: a checkpoint changes the header's salt.
	salts map[[8]byte]bool
}

func (s site) wal() *wal {
	return &wal{t: s.t, path: filepath.Join(s.n.HostDir(s.name), mainDB+"-wal"), salts: map[[8]byte]bool{}}
}

func (w *wal) sample() {
	w.t.Helper()
	file, err := os.Open(w.path)
	rig.Must(w.t, err)
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	rig.Must(w.t, err)
	w.largest = max(w.largest, info.Size())
	var salt [8]byte
	if _, err := file.ReadAt(salt[:], 16); err == nil { // a truncated log has no header
		w.salts[salt] = true
	}
}

func TestReplicationFailsNoTransactionOfAnAppWithoutABusyTimeout(t *testing.T) {
	const transactions = 5000
	s := deploy(t, start(t), ledger(t, "-busy=0"))
	log := s.wal()
	var failures []string
	for i := range transactions {
		if reply := s.n.Post(ada, "/bump", ""); !acknowledged(reply) {
			failures = append(failures, fmt.Sprintf("number %d got %v", i, reply))
		}
		log.sample()
	}
	if len(failures) > 0 {
		t.Fatalf("%d of %d transactions failed; %s", len(failures), transactions, failures[0])
	}
	t.Logf("%d transactions, %d passes through a WAL of at most %d bytes", transactions, len(log.salts), log.largest)
	if len(log.salts) < 4 || log.largest > walBound {
		t.Fatalf("want at least 4 passes, and at most %d bytes", walBound)
	}
	s.loseDisk()
	rig.Equal(t, "rows", len(s.rows(mainDB)), transactions)
	s.isSound(mainDB)
}

func TestCommitsAreSavedWhenTheWALIsReusedAtTheSameSize(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "0")
	log := s.wal()
	s.fill(mainDB, 3)
	// Each pass writes as much as the one before, over the same part of the file.
	for pass := 1; len(log.salts) < 4; pass++ {
		if pass > 40 {
			t.Fatalf("the WAL was not reused, and has grown to %d bytes", log.largest)
		}
		s.sql(mainDB, "UPDATE filler SET bytes = randomblob(length(bytes))")
		for i := range 3 {
			before := s.point()
			s.sql(mainDB, fmt.Sprintf("UPDATE rows SET value = '%d.%d'", pass, i))
			if s.point() == before {
				t.Fatalf("a commit was acknowledged and the point is still %s", before)
			}
			log.sample()
		}
	}
	const digest = "SELECT value, hex(substr(bytes, 500000, 16)) FROM rows, filler"
	want := s.sql(mainDB, digest)
	s.loseDisk()
	rig.Equal(t, "the data", s.sql(mainDB, digest), want)
	s.isSound(mainDB)
}

func TestWritesFlowBesideALongReaderAndTheWALStopsGrowingAfterIt(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	log := s.wal()
	var want []string
	write := func(megabytes int) {
		for range megabytes {
			want = append(want, strconv.Itoa(len(want)))
			s.fill(mainDB, 1)
			s.add(mainDB, want[len(want)-1])
			log.sample()
		}
	}
	write(1)
	s.post("/reader", "")
	write(10)
	s.n.Do(s.n.Request(http.MethodDelete, ada, "/reader", "")).Is(t, http.StatusOK)

	// SQLite cannot reuse what a reader may still need, so the bound counts from there.
	held := log.largest
	write(20)
	if log.largest > held+walBound {
		t.Fatalf("the WAL grew from %d to %d bytes after the reader had gone", held, log.largest)
	}
	s.loseDisk()
	s.hasRows(mainDB, want...)
	s.hasFiller(mainDB, len(want))
}

func TestAnAppsOwnCheckpointsAndVacuumLoseNothing(t *testing.T) {
	s := deploy(t, start(t), ledger(t, "-busy=0"))
	var want []string
	for _, statement := range []string{
		"PRAGMA wal_checkpoint(PASSIVE)", "PRAGMA wal_checkpoint(FULL)", "PRAGMA wal_checkpoint(RESTART)",
		"PRAGMA wal_checkpoint(TRUNCATE)", "DELETE FROM filler", "VACUUM",
	} {
		s.fill(mainDB, 1)
		// A checkpoint's first column is 1 if another connection was in its way.
		if result := s.sql(mainDB, statement); strings.HasPrefix(result, "1|") {
			t.Fatalf("%s was blocked: %s", statement, result)
		}
		want = append(want, strconv.Itoa(len(want)))
		s.add(mainDB, want[len(want)-1])
	}
	s.loseDisk()
	s.hasRows(mainDB, want...)
	s.hasFiller(mainDB, 1)
}
