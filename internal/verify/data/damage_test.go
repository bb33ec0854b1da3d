package data

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// refusesToWake checks that a request is refused with a reason, and that the app never starts.
func (s site) refusesToWake(reason string) {
	s.t.Helper()
	starts := s.starts()
	s.n.Get(s.name, "/rows").Refused(s.t, "wake-failed")
	host := s.n.Host(s.name)
	rig.Equal(s.t, "the state and its reason", host.State+" "+host.Reason, "down "+reason)
	if host.LastFailure == nil || host.LastFailure.Message == "" {
		s.t.Fatalf("nothing explains the refusal: %+v", host)
	}
	s.t.Log(host.LastFailure.Message)
	rig.Equal(s.t, "starts of the app", s.starts(), starts)
}

// epoch is the store's folder for the host's current epoch.
func (s site) epoch() string {
	s.t.Helper()
	return filepath.Join(s.stored(), fmt.Sprintf("%016x", s.n.Host(s.name).Epoch))
}

func (s site) largestObject() string {
	s.t.Helper()
	sizes := files(s.t, s.epoch())
	return slices.MaxFunc(slices.Collect(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
}

// round is the object of an earlier round: 0 is the newest.
func (s site) round(back int) string {
	s.t.Helper()
	rounds := slices.Sorted(maps.Keys(files(s.t, filepath.Join(s.epoch(), "rounds"))))
	return rounds[len(rounds)-1-back]
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, change(content), 0o600))
}

func flipBit(content []byte) []byte {
	content[len(content)/2] ^= 0x10
	return content
}

func empty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	rig.Must(t, err)
	for _, entry := range entries {
		rig.Must(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
}

func TestADamagedStoreRefusesTheWakeUntilItIsMended(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(s site){
		"a flipped bit in a file":           func(s site) { rewrite(s.t, s.largestObject(), flipBit) },
		"a flipped bit in the newest round": func(s site) { rewrite(s.t, s.round(0), flipBit) },
		"a truncated object": func(s site) {
			rewrite(s.t, s.largestObject(), func(b []byte) []byte { return b[:len(b)/2] })
		},
		"a missing object":        func(s site) { rig.Must(s.t, os.Remove(s.largestObject())) },
		"a missing earlier round": func(s site) { rig.Must(s.t, os.Remove(s.round(2))) },
		"a missing newest round":  func(s site) { rig.Must(s.t, os.Remove(s.round(0))) },
		"an earlier round in place of the newest": func(s site) {
			earlier, err := os.ReadFile(s.round(1))
			rig.Must(s.t, err)
			rewrite(s.t, s.round(0), func([]byte) []byte { return earlier })
		},
		"a missing newest epoch": func(s site) { rig.Must(s.t, os.RemoveAll(s.epoch())) },
		"no object of the host":  func(s site) { rig.Must(s.t, os.RemoveAll(s.stored())) },
		"an emptied store":       func(s site) { empty(s.t, filepath.Join(s.n.Data, "store")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, startCounted(t), ledger(t))
			// An earlier epoch stays whole, and must not be mistaken for the data.
			s.add(mainDB, "old")
			s.evict()
			s.upload("photo", noise("photo", 2*mib))
			s.add(mainDB, "a", "b", "c", "newest")
			s.evict()
			store, backup := filepath.Join(s.n.Data, "store"), rig.Dir(t)
			rig.Must(t, os.CopyFS(backup, os.DirFS(store)))

			damage(s)
			s.refusesToWake("data-damaged")

			for path := range files(t, backup) {
				content, err := os.ReadFile(path)
				rig.Must(t, err)
				original := filepath.Join(store, path[len(backup):])
				rig.Must(t, os.MkdirAll(filepath.Dir(original), 0o700))
				rig.Must(t, os.WriteFile(original, content, 0o600))
			}
			s.awaitServing()
			s.hasRows(mainDB, "old", "a", "b", "c", "newest")
			s.hasFile("photo", noise("photo", 2*mib))
		})
	}
}

func TestALostDiskAndALostStoreNeverGiveABlankApp(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "gone")
	rig.Must(t, os.RemoveAll(s.stored()))
	s.loseDisk()
	s.refusesToWake("data-damaged")
}

func TestEvictingAHostWhoseStoredCopyIsDamagedLosesNothing(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("photo", noise("photo", mib))
	s.add(mainDB, "kept")
	s.sleep()
	rewrite(t, s.largestObject(), flipBit)
	s.evict()
	s.hasRows(mainDB, "kept")
	s.hasFile("photo", noise("photo", mib))
}

func TestDamageThatCompactionFindsIsMendedFromTheLocalCopy(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("photo", noise("photo", mib))
	broken := s.n.Host(s.name).Epoch
	rig.Must(t, os.Remove(s.largestObject()))
	var rows []string
	for i := range 40 { // enough rounds for the stop to compact them
		rows = append(rows, fmt.Sprint("row-", i))
		s.add(mainDB, rows[i])
	}
	s.sleep()
	s.n.AwaitHost(s.name, "a new epoch", func(h wire.Host) bool { return h.Epoch > broken && h.Replication.Healthy })
	s.n.Run("verify")
	s.hasRows(mainDB, rows...)
	s.hasFile("photo", noise("photo", mib))
}

func TestTheNewestEpochIsRestoredWhateverTheTimestampsSay(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "old")
	older := s.epoch()
	s.evict()
	s.add(mainDB, "new")
	newer := s.epoch()
	s.evict()
	if older == newer {
		t.Fatalf("a wake from the store stayed in %s", older)
	}
	for epoch, shift := range map[string]time.Duration{older: time.Hour, newer: -time.Hour} {
		objects := files(t, epoch)
		rig.Equal(t, epoch+" has objects", len(objects) > 0, true)
		for object := range objects {
			rig.Must(t, os.Chtimes(object, time.Time{}, time.Now().Add(shift)))
		}
	}
	s.hasRows(mainDB, "old", "new")
}

func TestALocalFolderThatCannotBeTrustedIsSetAsideAndTheStoreIsUsed(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(s site, dir string){
		"a sleeper's database is removed": func(s site, dir string) {
			s.sleep()
			rig.Must(s.t, os.Remove(filepath.Join(dir, mainDB)))
		},
		"a sleeper's file is edited": func(s site, dir string) {
			s.sleep()
			rig.Must(s.t, os.WriteFile(filepath.Join(dir, "note"), []byte("edited by hand"), 0o644))
		},
		"a database is missing after a crash": func(s site, dir string) {
			s.crash()
			rig.Must(s.t, os.Remove(filepath.Join(dir, mainDB)))
			s.n.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t))
			s.add(mainDB, "kept")
			s.upload("note", "text")
			spoil(s, s.n.HostDir(ada))
			s.hasRows(mainDB, "kept")
			s.hasFile("note", "text")
			aside := slices.Collect(maps.Keys(files(t, filepath.Join(s.n.Data, "aside"))))
			if !slices.ContainsFunc(aside, func(path string) bool { return filepath.Base(path) == "note" }) {
				t.Fatalf("the old folder was not kept; only %v was", aside)
			}
		})
	}
}
