package trust

import (
	"fmt"

	"torpor/internal/core/claim"
)

// WakeStep is a question or a verdict about the copy that a clean stop left.
type WakeStep string

// The questions. Each is answered in the field of Wake that its comment names.
const (
	WakeFindLive    WakeStep = "find the live epoch"    // Live
	WakeReadNewest  WakeStep = "read the newest point"  // Newest
	WakeCheckMarker WakeStep = "check the fence marker" // Unfenced
	WakeFindLater   WakeStep = "look for a later round" // Later
	WakeOpenCopy    WakeStep = "open the copy"          // Opened
)

// The verdicts.
const (
	// WakeFetch fills the folder from the store, because the node has no copy.
	WakeFetch WakeStep = "fetch"
	// WakeSetAside moves the copy out of the way, and then fetches.
	WakeSetAside WakeStep = "set aside"
	// WakeResume continues the copy's epoch.
	WakeResume WakeStep = "resume"
	// WakeRepair starts a new epoch from the copy, because the store's is damaged or in format 1.
	WakeRepair WakeStep = "repair"
)

// Wake is what is known about a cleanly stopped host that is about to start.
type Wake struct {
	// Recorded is false if the folder has no record.
	Recorded bool
	// Local is the position in the folder's record, and Source the one in the claim.
	Local, Source claim.Position
	// Rebooted is set if the machine has restarted since the record was written.
	Rebooted bool

	// Live is a point of the highest epoch that has been live. It may be zero if that epoch is not after Local's.
	Live Answer[claim.Position]
	// Newest is the store's newest point of Local's epoch.
	Newest Answer[Stored]
	// Unfenced is set once the store has shown this node's enrollment, and no fence marker.
	Unfenced bool
	// Later is true if Local's epoch has any trace of a round after Local.
	Later  Answer[bool]
	Opened Answer[Opened]
}

// Opened is what the node knows once it has opened its copy.
type Opened struct {
	// Changed says how the folder differs from what the stop left, or is empty.
	Changed string
	// StoreDamaged is set if compaction has found Local's epoch damaged.
	StoreDamaged bool
	// FirstFormat is set if Local's epoch is in format 1, which nothing writes.
	FirstFormat bool
}

// Next returns the next question or the verdict. why is the reason for WakeSetAside.
func (w Wake) Next() (step WakeStep, why string) {
	switch {
	case !w.Recorded:
		return WakeSetAside, "its record is missing"
	case w.Local.Epoch == 0:
		return WakeFetch, ""
	case w.Local.Epoch != w.Source.Epoch || w.Local.Round < w.Source.Round:
		return WakeSetAside, fmt.Sprintf("it is at point %s, and the host has reached %s", w.Local, w.Source)
	case w.Rebooted:
		return w.afterReboot()
	}
	return w.useCopy(WakeResume)
}

// afterReboot compares the copy with the store, since the disk may be an old snapshot of itself.
func (w Wake) afterReboot() (WakeStep, string) {
	switch {
	case !w.Live.known:
		return WakeFindLive, ""
	case Current(w.Local, w.Live.value) != w.Local:
		return w.behind(w.Live.value)
	case !w.Newest.known:
		return WakeReadNewest, ""
	case w.Newest.value.Damaged:
		return w.withDamagedStore()
	case w.Newest.value.At.Round > w.Local.Round:
		return w.behind(w.Newest.value.At)
	}
	return w.useCopy(WakeResume)
}

func (w Wake) behind(stored claim.Position) (WakeStep, string) {
	return WakeSetAside, fmt.Sprintf("it is at point %s, and the store has %s", w.Local, stored)
}

func (w Wake) withDamagedStore() (WakeStep, string) {
	switch {
	case !w.Unfenced:
		// A store that is only unmounted lacks everything too, and may come back with newer data.
		return WakeCheckMarker, ""
	case !w.Later.known:
		return WakeFindLater, ""
	case w.Later.value:
		return WakeSetAside, fmt.Sprintf("it is at point %s, and the store shows that the host went further", w.Local)
	}
	return w.useCopy(WakeRepair)
}

// useCopy returns verdict, unless opening the copy shows a reason against it.
func (w Wake) useCopy(verdict WakeStep) (WakeStep, string) {
	switch {
	case !w.Opened.known:
		return WakeOpenCopy, ""
	case w.Opened.value.Changed != "":
		return WakeSetAside, w.Opened.value.Changed
	case w.Opened.value.StoreDamaged, w.Opened.value.FirstFormat:
		return WakeRepair, ""
	}
	return verdict, ""
}
