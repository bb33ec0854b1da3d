package data

import (
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// A new WAL database is saved as plain files for about a second, and by
// Litestream from then on. A quick test would meet only the first of these, so
// tests that care wait for the second, or run in both.

// isAttached reports whether the daemon has the database's shared memory open.
func (s site) isAttached(dir, db string) bool {
	return s.n.Daemon().HasOpen(filepath.Join(dir, db+"-shm"))
}

// awaitAttached waits until Litestream has databases that were written to in WAL mode.
func (s site) awaitAttached(dbs ...string) {
	s.t.Helper()
	dir := s.n.HostDir(s.name)
	for _, db := range dbs {
		rig.Await(s.t, "the node to attach "+db, func() bool { return s.isAttached(dir, db) })
	}
	s.get("/ping") // requests are held back until the attach is complete
}

// attached is deploy of a WAL app whose database Litestream has taken.
func attached(t *testing.T, n *rig.Node, app rig.App) site {
	t.Helper()
	s := deploy(t, n, app)
	s.awaitAttached(mainDB)
	return s
}

// attachWaiter waits until replication treats the databases that a test has made as its mode requires.
type attachWaiter func(dbs ...string)

// inEachMode runs test for each way that an app opens, and the node saves, its databases.
func inEachMode(t *testing.T, test func(t *testing.T, s site, awaitAttach attachWaiter)) {
	t.Parallel()
	for name, args := range map[string][]string{
		"WAL, new":                       {"-journal=wal"},
		"WAL, attached":                  {"-journal=wal"},
		"WAL, opened for each request":   {"-journal=wal", "-reopen"},
		"rollback":                       {"-journal="},
		"rollback, set at every request": {"-journal=delete", "-reopen"},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t, args...))
			test(t, s, func(dbs ...string) {
				if strings.HasPrefix(name, "WAL") && name != "WAL, new" {
					s.awaitAttached(dbs...)
				}
			})
		})
	}
}
