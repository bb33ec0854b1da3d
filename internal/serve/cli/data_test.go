package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/machine/datafolder"
	"torpor/internal/serve/wire"
)

var somePoint = wire.Point{ID: "2.7", Time: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), Cause: "wake"}

func (h *hosts) Evict(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("evict", name, detach)
}

func (h *hosts) Points(_ ctx, _, _ string, query wire.PointQuery) (list wire.PointList, _ error) {
	for range query.Limit {
		list.Points = append(list.Points, somePoint)
	}
	return list, nil
}

func (h *hosts) Restore(_ ctx, name, _ string, req wire.Restore, detach bool) (wire.Restored, error) {
	host, err := h.note("restore", name, req.Point, req.At, req.As, detach)
	return wire.Restored{Host: host, Point: somePoint, Replaced: "2.9"}, err
}

func (h *hosts) Verify(_ ctx, name string) (wire.Verification, error) {
	switch name {
	case "gone":
		return wire.Verification{}, fault.New(fault.NotFound, "no such host")
	case "cut-off":
		return wire.Verification{}, fault.New(fault.StoreUnavailable, "no store")
	case "far":
		return wire.Verification{}, fault.New(fault.Unavailable, "no node")
	case "broken":
		return wire.Verification{}, errors.New("disk full")
	case "bad":
		return wire.Verification{Host: name, Error: "a pack\nis missing"}, nil
	}
	return wire.Verification{Host: name, OK: true, Point: "2.7", Files: 3, Databases: 1}, nil
}

func TestEvictAndRestoreAskForWhatTheySay(t *testing.T) {
	node := oneHost()
	sh := newShell(t, node)
	for _, c := range []struct{ line, asked, printed string }{
		{"evict a", "evict a false", "a is"},
		{"restore a --point 2.7", "restore a 2.7 <nil>  false", "To undo it: torpor host restore a --point 2.9"},
		{"restore a --at 2030-01-02T03:04:05Z --detach", "restore a  2030-01-02 03:04:05 +0000 UTC  true", "Restoring a to point 2.7"},
		{"restore a --as b", "restore a  <nil> b false", "from point 2.7"},
	} {
		sh.run("host " + c.line).prints(c.printed)
		equal(t, <-node.asked, c.asked)
	}
	equal(t, decode[wire.Restored](sh.run("host restore a --point 2.7 --json")).Replaced, "2.9")
}

func TestPointsAreAnArrayAndAListedTimeSelectsItsPoint(t *testing.T) {
	sh := newShell(t, oneHost())
	equal(t, sh.run("host points a --json").stdout, "[]\n")
	equal(t, len(decode[[]wire.Point](sh.run("host points a --json --limit 2"))), 2)
	row := strings.Fields(strings.Split(sh.run("host points a --limit 1").prints("2.7", "wake").stdout, "\n")[1])
	at, err := parseTime(row[1], time.Now())
	must(t, err)
	equal(t, at.Sub(somePoint.Time), time.Millisecond-6)
}

func TestATimeMayBeExactLocalOrASpan(t *testing.T) {
	now := time.Date(2030, 6, 1, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2030-06-01T08:00:00.5Z": "08:00:00.5", "2030-06-01 08:00:00-01:00": "09:00:00", "2030-06-01 08:30": "06:30:00",
		"2030-06-01t08:30:15": "06:30:15", "10m": "09:50:00", " 1h30m ago\r\n": "08:30:00",
	} {
		at, err := parseTime(text, now)
		must(t, err)
		equal(t, at.UTC().Format("2006-01-02 15:04:05.9"), "2030-06-01 "+want)
	}
	for _, text := range []string{"", "ago", "10", "-5m", "2030-06-01", "2030-13-01 08:00", "noon"} {
		if at, err := parseTime(text, now); err == nil {
			t.Errorf("%q was taken for %s", text, at)
		}
	}
}

func TestVerifyReportsEveryHostAndFailsIfAnyIsBad(t *testing.T) {
	sh := newShell(t, &hosts{all: []wire.Host{{Name: "a"}, {Name: "bad"}, {Name: "broken"}, {Name: "gone"}, {Name: "z"}}})
	got := sh.run("verify")
	equal(t, got.status, 1)
	equal(t, strings.Count(got.stdout, "\n"), 4)
	contains(t, got.stdout+got.stderr, "ok   a: point 2.7, 3 files, 1 database", `BAD  bad: a pack\nis`, "BAD  broken: disk full", "ok   z", "2 of 4 hosts")
	got = sh.run("verify --json")
	equal(t, got.status, 1)
	equal(t, len(decode[[]wire.Verification](got)), 4)
	sh.run("verify a z").prints("ok   a", "ok   z")
	contains(t, sh.run("verify far z").stdout, "BAD  far: no node", "ok   z")
	sh.run("verify gone").fails(1, fault.NotFound)
	sh.run("verify cut-off --json").failsInJSON(1, fault.StoreUnavailable)
	equal(t, newShell(t, &hosts{}).run("verify --json").prints().stdout, "[]\n")
	// Always leaving out the same host would take a chance below one in 10^30.
	seen := map[string]bool{}
	for try := 0; try < 200 && len(seen) < 3; try++ {
		sample := decode[[]wire.Verification](sh.run("verify --json --sample 1 a b c"))
		equal(t, len(sample), 1)
		seen[sample[0].Host] = true
	}
	equal(t, len(seen), 3)
}

func TestShowGivesReplicationAndItsProblems(t *testing.T) {
	node := oneHost()
	node.all[0].Epoch = 2
	node.all[0].Replication = wire.Replication{Point: "2.7", LagSeconds: 3, Error: "no store", Problems: []string{"a.sock: a socket"}}
	newShell(t, node).run("host show a").prints("Epoch:", "2.7", "unhealthy, 3.0s behind, no store", "Not saved:\n  a.sock: a socket")
	node.all[0].Replication = wire.Replication{Healthy: true, Slow: []string{"big: split it"}}
	newShell(t, node).run("host show a").prints(" healthy", "Slow answers:\n  big: split it")
}

// folders keeps each host's data in a folder.
type folders struct {
	stub
	dir string
}

func (s folders) Import(_ ctx, req wire.CreateHost, _ string, archive io.Reader) (wire.Host, error) {
	if req.App != "notes" {
		return wire.Host{}, fault.New(fault.NotFound, "no app %s", req.App)
	}
	return wire.Host{Name: req.Name, App: req.App}, datafolder.Unpack(archive, filepath.Join(s.dir, req.Name), datafolder.Limits{Bytes: 1 << 20})
}

func (s folders) Export(_ ctx, name, _ string, choice wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	err := datafolder.Pack(begin(somePoint, 1), filepath.Join(s.dir, name), nil)
	if choice.Point == "bad" {
		err = fault.New(fault.DataDamaged, "found out late")
	}
	return err
}

func withData(t *testing.T) (*shell, []byte) {
	t.Chdir(t.TempDir())
	content := noise(t, 300_000)
	must(t, errors.Join(os.Mkdir("data", 0o755), os.WriteFile("data/file", content, 0o644)))
	return newShell(t, folders{dir: "hosts"}), content
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}

func TestEveryKindOfImportAndAnExportCarryTheSameData(t *testing.T) {
	sh, content := withData(t)
	sh.run("host create a --app notes --import data").prints("Created a")
	equal(t, decode[exported](sh.run("host export a --out a.tar --json")).Point, "2.7")
	info, err := os.Stat("a.tar")
	must(t, err)
	equal(t, info.Mode(), 0o600)
	archive := read(t, "a.tar")
	equal(t, sh.run("host export a --out -").prints().stdout == string(archive), true)

	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = w.Write(archive)
	must(t, errors.Join(err, w.Close(), os.WriteFile("a.tar.gz", zipped.Bytes(), 0o600), os.WriteFile("backup", archive, 0o600)))
	sh.stdin = bytes.NewReader(archive)
	for i, path := range []string{"data/", "data/file", "a.tar", "a.tar.gz", "backup", "-"} {
		sh.run(fmt.Sprintf("host create h%d --app notes --import %s", i, path)).prints("Created")
		equal(t, bytes.Equal(read(t, fmt.Sprintf("hosts/h%d/file", i)), content), true)
	}
}

func TestABadImportSaysWhy(t *testing.T) {
	sh, _ := withData(t)
	must(t, errors.Join(os.WriteFile("text.tar", []byte("text"), 0o600), os.WriteFile("a.zip", nil, 0o600), os.WriteFile("big", nil, 0o600), os.Truncate("big", 64<<20)))
	sh.run("host create a --app notes --import absent").fails(1, fault.Invalid, "does not exist")
	sh.run("host create a --app notes --import text.tar").fails(1, fault.Invalid, "not a tar")
	sh.run("host create a --app notes --import a.zip").fails(1, fault.Invalid, "unpack it")
	sh.run("host create a --app notes --import big").fails(1, fault.TooLarge, "--max-import-size")
	sh.run("host create a --app other --import big").fails(1, fault.NotFound, "no app other")
}

func TestAFailedExportLeavesTheOldFileAndNothingElse(t *testing.T) {
	sh, _ := withData(t)
	sh.run("host create a --app notes --import data").prints()
	must(t, errors.Join(os.Mkdir("out", 0o755), os.WriteFile("out/a.tar", []byte("old"), 0o600)))
	sh.run("host export a --point bad --out out/a.tar").fails(1, fault.Unavailable, "cut short", "was not written")
	left, err := os.ReadDir("out")
	must(t, err)
	equal(t, len(left), 1)
	equal(t, string(read(t, "out/a.tar")), "old")
	equal(t, sh.run("host export a --point bad --out -").status, 1)
	sh.run("host export a --out out").fails(1, fault.Invalid, "not a plain file")
	sh.run("host export a --out absent/a.tar").fails(1, fault.Invalid, "cannot write in absent")
}

// slowWake restores until the terminal has shown how far it is.
type slowWake struct {
	stub
	shown chan struct{}
	once  sync.Once
}

func (s *slowWake) Host(ctx, string) (wire.Host, error) {
	return wire.Host{Replication: wire.Replication{Transfer: &wire.Transfer{Action: "restoring", Done: 1024, Total: 2048}}}, nil
}

func (s *slowWake) Wake(ctx ctx, _ string, _ bool) (wire.Host, error) {
	select {
	case <-s.shown:
	case <-ctx.Done():
	}
	return wire.Host{}, ctx.Err()
}

func (s *slowWake) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "restoring [============            ] 1.0 KiB of 2.0 KiB") {
		s.once.Do(func() { close(s.shown) })
	}
	return len(p), nil
}

func TestAWakeFromTheStoreShowsItsProgress(t *testing.T) {
	node := &slowWake{shown: make(chan struct{})}
	c := &console{stdout: io.Discard, stderr: node, lookupEnv: newShell(t, node).lookupEnv, canDraw: true}
	equal(t, c.run(t.Context(), []string{"host", "wake", "a", "--timeout", "1m"}), 0)
}

// revokedMidway begins an export, and from then on refuses the token.
type revokedMidway struct {
	stub
	revoked *atomic.Bool
}

func (r revokedMidway) Authenticate(ctx ctx, token string) (ctx, access.Grant, error) {
	if r.revoked.Load() {
		token = "revoked"
	}
	return r.stub.Authenticate(ctx, token)
}

func (r revokedMidway) Export(_ ctx, _, _ string, _ wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	r.revoked.Store(true)
	begin(wire.Point{}, 1)
	return context.Canceled
}

func TestAnExportThatEndsWithItsTokenSaysSo(t *testing.T) {
	out := filepath.Join(t.TempDir(), "a.tar")
	newShell(t, revokedMidway{revoked: new(atomic.Bool)}).run("host export a --out "+out).fails(1, fault.Unauthorized, "was revoked or has expired")
}
