// Package stored tests that this version opens what every release has stored.
//
// Each archive in testdata is a node's folder, with its Raft log, snapshot and
// store, beside a note of what that release answered. None is ever changed or removed.
package stored

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

var keep = flag.String("keep", "", "keep what this version stores as testdata/`NAME`.tar.gz")

func TestMain(m *testing.M) { rig.Main(m) }

// The names in an archive.
const (
	nodeFolder = "node"
	notesFile  = "notes.json"
)

// notes is what the version that wrote a folder said about it.
type notes struct {
	// Format is the store format of the hosts' data. The archive of format 1 leaves it out.
	Format int
	// Token is an API token that was created, not a node's own.
	Token string
	// Node is the API's answers by path, less what changes by itself. Recovered is the part that outlives a recovery.
	Node, Recovered map[string]json.RawMessage
	// Data is each host's answers by path, through the edge.
	Data map[string]map[string]string
	// Earlier is a point of the host "asleep" that is not its newest, and EarlierData the answers at that point.
	Earlier     string
	EarlierData map[string]string
	// Certificate is the one that the authority at Directory, long gone, issued for the host "asleep".
	Directory   string
	Certificate []byte
	// Usage is each host's in the store at Time. The archive of format 1 has none.
	Time  time.Time
	Usage map[string]hostUsage
}

// options puts the app's program on PATH, so that a build is a few lines of text.
func options(t *testing.T, data string, flags ...string) rig.Options {
	t.Helper()
	program := filepath.Join(rig.Visible(t), "ledgerapp")
	rig.Mirror(t, rig.Program(t, "./internal/verify/ledgerapp"), program)
	return rig.Options{Data: data, Flags: flags, Env: []string{"PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH")}}
}

func TestWhatEachReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob("testdata/*.tar.gz")
	rig.Must(t, err)
	if len(archives) == 0 {
		t.Fatal("testdata has no archive")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { open(t, archive) })
	}
}

func TestWhatThisVersionStoresOpens(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(rig.Dir(t), "fresh.tar.gz")
	if *keep != "" {
		archive = filepath.Join("testdata", *keep+".tar.gz")
	}
	dir := write(t)
	pack(t, dir, archive)
	// The archive remembers where its store was, and must not find it there.
	rig.Must(t, rig.RemoveAll(dir))
	open(t, archive)
}
