package trial

// Facts is what is known of a trial that ends without passing.
type Facts struct {
	// Overlap is set if the build started beside the old one.
	Overlap bool
	// Admitted is set if clients were let through to the build.
	Admitted bool
	// Unreached is set if no client got through, though clients were admitted.
	Unreached bool
	// Revertible is set if no migrate hook has changed the data in the trial, and every database has the schema that it had before.
	Revertible bool
	// HasPoint is set if the data from before the trial was saved as a point.
	HasPoint bool
	// HasData is set if the host has any saved data.
	HasData bool
	// Busy is set while a fence or a transition forbids a restore.
	Busy bool
}

// Outcome is what becomes of a host and its data when a trial ends without passing.
type Outcome string

const (
	// KeepData returns to the earlier build, with the data as it is.
	KeepData Outcome = "keep-data"
	// Restore returns to the earlier build, with the data from before the trial.
	Restore Outcome = "restore"
	// Bind leaves the host with the failed build, since the earlier one may not understand the data.
	Bind Outcome = "bind"
)

// OnFailure returns the outcome that loses no acknowledged write.
func OnFailure(f Facts) Outcome {
	switch {
	case !f.Admitted, f.Unreached && !f.Busy:
		return OnAbort(f)
	case f.Overlap, f.Revertible:
		return KeepData
	}
	return Bind
}

// OnAbort returns the outcome of a trial that no client has reached.
func OnAbort(f Facts) Outcome {
	switch {
	case f.Overlap:
		// The old build has served throughout, and its writes must stay.
		return KeepData
	case f.HasPoint:
		return Restore
	case f.HasData:
		return Bind
	}
	return KeepData
}

// NeedsComparison reports whether the data must be compared with the point, which is slow, to learn the outcome.
func (f Facts) NeedsComparison() bool { return f.Admitted && !f.Unreached && !f.Overlap }

// KeepsServing reports whether a process that answers badly is left running,
// because the earlier build could not take its place.
func (f Facts) KeepsServing() bool { return f.NeedsComparison() && !f.Revertible }
