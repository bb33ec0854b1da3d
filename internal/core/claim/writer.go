package claim

import "torpor/internal/core/buildid"

// Writer is what a point says of the last build that was started on its data. It is saved
// before that build runs, while a host's record follows its claim only in the background.
type Writer struct {
	// Content is the build's content id. It is empty for data that no build has had.
	Content string
	// Trial names the last trial on the data.
	Trial string
	// Since is the version of the claim at which the last trial of new content began, unless that was an overlap.
	Since uint64
	// Undo is the point before that trial. It is cleared before any client is admitted, so going back to it loses no write.
	Undo Position
}

// Unfinished reports whether the data is in the middle of a trial that the claim has not accepted.
func (c Claim) Unfinished(w Writer) bool {
	return w.Undo.Epoch > 0 && w.Content != c.Base().Content()
}

// Knows reports whether Base takes the writer into account. If the two still
// differ, the host has been taken back from the writer with its data kept.
func (c Claim) Knows(w Writer) bool {
	switch t := c.Transition.(type) {
	case Swapping:
		return !c.Base().IsZero() && w.Since < t.Since
	case Restoring:
		if !t.Build.IsZero() {
			return false
		}
	}
	return !c.Base().IsZero() && w.Since <= c.Version
}

// UndoUnfinished starts to take the data back to before the writer's trial. build is the writer's.
func (c Claim) UndoUnfinished(w Writer, build buildid.ID) Claim {
	c.Transition = Restoring{Tag: c.nextTag("undo-" + w.Trial), Point: w.Undo, Undoes: w.Trial, Build: build}
	return c
}
