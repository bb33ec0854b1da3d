package data

import (
	"testing"

	"torpor/internal/verify/rig"
)

// large is a size in MiB from which a whole read of a file counts as slow.
const large = 17

// untouched has a rollback-journal database that the node does not read as SQLite.
func untouched(t *testing.T) rig.App {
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
		"rollback":                     {ledger(t, "-journal="), "delete"},
		"rollback, left untouched":     {untouched(t), "delete"},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), c.app)
			s.fill(mainDB, large)
			s.add(mainDB, "a")
			s.add(mainDB, "b")
			s.sleep()
			s.add(mainDB, "c", "d")
			before := diskUse(t, s.stored())
			s.add(mainDB, "e", "f")
			if grown := diskUse(t, s.stored()) - before; grown > 128<<10 {
				t.Errorf("two small rows added %d bytes to the store", grown)
			}
			s.loseDisk()
			s.hasRows(mainDB, "a", "b", "c", "d", "e", "f")
			s.hasFiller(mainDB, large)
			rig.Equal(t, "the journal mode", s.sql(mainDB, "PRAGMA journal_mode"), c.journal)
		})
	}
}

func TestADatabaseCanLeaveWALWhileTheAppRuns(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "in-wal-mode")
	rig.Equal(t, "the new journal mode", s.sql(mainDB, "PRAGMA journal_mode=delete"), "delete")
	s.add(mainDB, "in-rollback-mode")
	s.loseDisk()
	s.hasRows(mainDB, "in-wal-mode", "in-rollback-mode")
}
