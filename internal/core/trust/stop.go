package trust

import "torpor/internal/core/claim"

// StopVerdict is what a stop does with the local copy.
type StopVerdict string

// The verdicts.
const (
	// StopSave saves what is left in the copy's own epoch.
	StopSave StopVerdict = "save"
	// StopRecover treats the stop as unclean: see Recovery.
	StopRecover StopVerdict = "recover"
	// StopDrop removes the folder, which has nothing that a client was shown.
	StopDrop StopVerdict = "drop"
)

// Stop is what is known about a host whose processes are proven gone.
type Stop struct {
	// Landing is set if the copy came with a move that is not known to be committed.
	Landing bool
	// Attached is set if replication has followed the folder since the wake.
	Attached bool
	// LeaseEnded is set if the enrollment that began the wake is over.
	LeaseEnded bool
	// Local is the position in the folder's record.
	Local claim.Position
}

// Verdict returns what the stop does with the copy.
func (s Stop) Verdict() StopVerdict {
	switch {
	case s.Landing:
		// No client has reached this copy. If its commit went through after all, the store has it.
		return StopDrop
	case s.Attached && !s.LeaseEnded:
		return StopSave
	case s.Attached, s.Local.Epoch > 0:
		return StopRecover
	}
	return StopDrop
}
