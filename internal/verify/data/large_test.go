package data

import (
	"testing"

	"torpor/internal/verify/rig"
)

// large is a size in MiB at which a rollback-journal database is switched to WAL.
const large = 17

// insistent sets its journal mode at each open, which SQLite refuses while the
// node is connected. Such an app names its large databases as untouched.
func insistent(t *testing.T) rig.App {
	t.Helper()
	return configured(ledger(t, "-journal=delete", "-reopen"), "[data]", `untouched = ["*.db"]`)
}

func TestALargeDatabaseIsSavedByItsChangesAndNoWriteFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		app     rig.App
		journal string
	}{
		"WAL":                          {ledger(t), "wal"},
		"WAL, opened for each request": {ledger(t, "-reopen"), "wal"},
		"rollback":                     {ledger(t, "-journal="), "wal"},
		"rollback, left untouched":     {insistent(t), "delete"},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), c.app)
			s.fill(mainDB, large)
			s.add(mainDB, "a")
			if c.journal == "wal" {
				s.awaitAttached(mainDB)
			}
			s.add(mainDB, "b")
			s.sleep()
			s.add(mainDB, "c", "d")
			before := diskUse(t, s.stored())
			s.add(mainDB, "e", "f")
			if grown := diskUse(t, s.stored()) - before; grown > 4*mib {
				t.Errorf("two small rows added %d bytes to the store", grown)
			}
			s.loseDisk()
			s.hasRows(mainDB, "a", "b", "c", "d", "e", "f")
			s.hasFiller(mainDB, large)
			rig.Equal(t, "the journal mode", s.sql(mainDB, "PRAGMA journal_mode"), c.journal)
		})
	}
}

func TestAnAttachedDatabaseCanLeaveWALOnceItIsNamedAsUntouched(t *testing.T) {
	s := attached(t, start(t), ledger(t))
	s.add(mainDB, "in-wal-mode")
	s.n.Run("deploy", s.n.Folder(insistent(t)))
	s.add(mainDB, "in-rollback-mode")
	s.loseDisk()
	s.hasRows(mainDB, "in-wal-mode", "in-rollback-mode")
	rig.Equal(t, "the journal mode", s.sql(mainDB, "PRAGMA journal_mode"), "delete")
}
