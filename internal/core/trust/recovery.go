package trust

import (
	"fmt"

	"torpor/internal/core/claim"
)

// RecoveryStep is a question or a verdict about the copy that an unclean stop left.
type RecoveryStep string

// The questions. Each is answered in the field of Recovery that its comment names.
const (
	RecoveryCheckMarker      RecoveryStep = "check the fence marker"    // Unfenced
	RecoveryReadNewest       RecoveryStep = "read the newest point"     // Newest
	RecoveryCheckEmpty       RecoveryStep = "check for an empty folder" // Empty
	RecoveryReadOlder        RecoveryStep = "read an older point"       // Older
	RecoveryCompareFiles     RecoveryStep = "compare files"             // Missing
	RecoveryCompareDatabases RecoveryStep = "compare databases"         // Missing
)

// The verdicts.
const (
	// RecoveryPostpone leaves the copy to the node's next enrollment, which may get the host back.
	RecoveryPostpone RecoveryStep = "postpone"
	// RecoverySetAside moves the copy out of the way, so that the next wake uses the store's.
	RecoverySetAside RecoveryStep = "set aside"
	// RecoveryNewEpoch starts a new epoch from the copy.
	RecoveryNewEpoch RecoveryStep = "new epoch"
)

// Recovery is what is known about a host after an unclean stop. Commits may
// have gone unseen, and a round may be half sent, so the old epoch is never
// written again. The folder seeds a new one only if it is the newest copy.
type Recovery struct {
	// Holder is set if the node's enrollment has the host's claim and may act on it.
	Holder bool
	// Standing is set if that enrollment is not fenced.
	Standing bool
	// Local is the position in the folder's record, and Source the one in the claim.
	Local, Source claim.Position
	// Rebooted is set if the machine has restarted since the record was written.
	Rebooted bool
	// Async is set if the host's answers do not wait for the store.
	Async bool

	// Unfenced is set once the store has shown this node's enrollment, and no fence marker.
	Unfenced bool
	// Newest is the store's newest point of Source's epoch.
	Newest Answer[Stored]
	// Empty is true if the folder is missing or has nothing in it.
	Empty Answer[bool]
	// Older is true if an earlier point of the damaged epoch loads.
	Older Answer[bool]
	// Missing is a path that the point last read has and the folder lacks, or is empty.
	Missing Answer[string]
}

// Next returns the next question or the verdict. why is the reason for RecoverySetAside.
func (r Recovery) Next() (step RecoveryStep, why string) {
	switch {
	case !r.Holder && !r.Standing:
		return RecoveryPostpone, ""
	case !r.Holder:
		return RecoverySetAside, goneElsewhere
	case r.Local.Epoch != r.Source.Epoch:
		return RecoverySetAside, "it is not a copy of the host's current epoch"
	case r.Rebooted:
		return RecoverySetAside, "the machine stopped while the host ran, so its disk may lack recent writes"
	case !r.Unfenced:
		// A stop is retried, and a fenced node must not upload a useless base each time.
		return RecoveryCheckMarker, ""
	case !r.Newest.known:
		return RecoveryReadNewest, ""
	case !r.Empty.known:
		return RecoveryCheckEmpty, ""
	case r.Newest.value.Damaged:
		return r.withDamagedStore()
	case r.Async && !r.Empty.value:
		// The store may lack acknowledged writes, so only a missing database outweighs them.
		return r.unlessMissing(RecoveryCompareDatabases)
	}
	return r.unlessMissing(RecoveryCompareFiles)
}

func (r Recovery) withDamagedStore() (RecoveryStep, string) {
	switch {
	case r.Empty.value:
		return RecoverySetAside, "it is empty"
	case !r.Older.known:
		return RecoveryReadOlder, ""
	case r.Older.value:
		// An older point still tells which databases the folder should have.
		return r.unlessMissing(RecoveryCompareDatabases)
	}
	return RecoveryNewEpoch, ""
}

// unlessMissing trusts the copy unless it lacks a saved path. Either the app
// removed that path just before the crash or the folder is partial, and nothing tells which.
func (r Recovery) unlessMissing(compare RecoveryStep) (RecoveryStep, string) {
	switch {
	case !r.Missing.known:
		return compare, ""
	case r.Missing.value != "":
		return RecoverySetAside, fmt.Sprintf("it lacks %q", r.Missing.value)
	}
	return RecoveryNewEpoch, ""
}
