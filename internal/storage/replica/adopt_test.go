package replica

import (
	"os"
	"testing"
)

func TestWhichDatabasesLitestreamTakes(t *testing.T) {
	for name, c := range map[string]struct {
		path, journal string
		size          int
		taken         bool
	}{
		"WAL, in a new folder":     {"new/app.db", "wal", 1 << 20, true},
		"large rollback":           {"app.db", "delete", convertBytes, true},
		"small rollback":           {"app.db", "delete", 1 << 20, false},
		"named as untouched":       {"new/mine.db", "wal", 1 << 20, false},
		"a name that is not UTF-8": {"\xff.db", "wal", 1 << 20, false},
		"the name of a WAL":        {"lonely-wal", "wal", 1 << 20, true},
		"a name that is no URL":    {"100%.db", "wal", 1 << 20, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			h.opts.Untouched = []string{"**/mine.db"}
			h.begin()
			check(t, os.Mkdir(h.path("new"), 0o755))
			h.app.create(c.path, c.journal)
			h.app.insert(c.path, c.size)
			h.step()
			h.app.insert(c.path, 10)
			h.step()
			h.adoptUsed(0)
			if taken := h.database(c.path) != nil; taken != c.taken {
				t.Fatalf("attached: %v", taken)
			}
			h.step()
			before := h.uploaded.Load()
			h.app.insert(c.path, 10)
			h.step()
			h.wantSavedRows(c.path, 3)
			if problems := h.Status().Problems; len(problems) > 0 {
				t.Fatal(problems)
			}
			if sent := h.uploaded.Load() - before; sent > 256<<10 {
				t.Fatalf("one small row took %d bytes", sent)
			}
		})
	}
}

func TestADatabaseThatIsNamedAsUntouchedIsFreeFromTheNextWake(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.stop()
	h.opts.Untouched = []string{"*.db"}
	h.wake()
	h.request(func() { h.app.create("app.db", "delete"); h.app.insert("app.db", 10) })
	h.wantSavedRows("app.db", 4)
	h.stop()
	h.wake()
	h.wantRestorable()
}
