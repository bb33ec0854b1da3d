package state

import (
	"iter"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
)

// lateWrites is how long after a delete a write for the host may still land in the store.
const lateWrites = 24 * time.Hour

// Remains is stored data that no claim names: a deleted host's, or that of a
// host which is being imported. It is erased once its time has passed.
type Remains struct {
	Host   HostRef
	App    string
	Region string
	Source claim.Position
	// Deleted is false for a reservation. Purged says that nothing of the host may stay on any node.
	Deleted, Purged bool
	Until           time.Time
}

// RemainsOf returns the remains of an incarnation, if it has any.
func (s *State) RemainsOf(incarnation string) (Remains, bool) { return s.remains.get(incarnation) }

// Remains yields the stored data that no claim names.
func (s *State) Remains() iter.Seq[Remains] { return s.remains.all() }

// Retention returns how long c's old points are kept.
func (s *State) Retention(c *claim.Claim) time.Duration {
	if build, ok := s.Installed(c); ok {
		return build.Config.Data.Retention
	}
	return config.DefaultRetention
}

// leave keeps the stored data of a deleted host for its retention period. A
// host that leaves none is remembered too, to clean up after a late write.
func (tx *txn) leave(c *claim.Claim) {
	remains := Remains{Host: RefOf(c), App: c.App, Region: c.Region, Deleted: true, Until: tx.now.Add(lateWrites)}
	remains.Purged = c.Transition.(claim.Parking).Purge
	if !remains.Purged && c.Attempt > 0 {
		remains.Source, remains.Until = c.Source, tx.now.Add(tx.Retention(c))
	}
	tx.remains.put(c.Incarnation, remains)
}

// Reserve comes before the upload for a host that does not exist yet, so that
// the data is erased if the host never does.
type Reserve struct{ Remains Remains }

func (cmd Reserve) apply(tx *txn) error {
	if !tx.remains.has(cmd.Remains.Host.Incarnation) {
		tx.remains.put(cmd.Remains.Host.Incarnation, cmd.Remains)
	}
	return nil
}

// Forget notes that remains have been erased.
type Forget struct{ Incarnation string }

func (cmd Forget) apply(tx *txn) error {
	tx.remains.remove(cmd.Incarnation)
	return nil
}

// cleanUpTime is how long a worker must be up to have erased its copies of purged hosts.
const cleanUpTime = time.Hour

// Uptimes has the time since which each worker's enrollment has been seen up. The leader keeps it in memory.
type Uptimes map[claim.Holder]time.Time

// Uptimes returns what follows from the earlier uptimes and a look at the workers now.
func (s *State) Uptimes(earlier Uptimes, now time.Time) Uptimes {
	uptimes := Uptimes{}
	for node := range s.Nodes() {
		if !node.Is(Worker) || !s.IsUp(node) {
			continue
		}
		since, known := earlier[node.Holder()]
		if !known {
			since = now
		}
		uptimes[node.Holder()] = since
	}
	return uptimes
}

// MayForget reports whether remains that have been erased from the store may be forgotten. Those of a purged
// host wait for every worker: one that is away may have a copy, and erases it only if it learns of the purge.
func (s *State) MayForget(remains Remains, uptimes Uptimes, now time.Time) bool {
	if !remains.Purged {
		return true
	}
	for node := range s.Nodes() {
		since, up := uptimes[node.Holder()]
		cleanedUp := up && now.Sub(since) >= cleanUpTime
		if node.Is(Worker) && !cleanedUp {
			return false
		}
	}
	return true
}
