package wire

import "time"

// Point is a restorable state of a host's saved folders.
type Point struct {
	// ID is "EPOCH.ROUND".
	ID    string    `json:"id"`
	Epoch uint64    `json:"epoch"`
	Time  time.Time `json:"time"`
	// Cause says why the point's epoch began: create, import, copy, wake,
	// restore, recovery, repair, move or upgrade.
	Cause string `json:"cause"`
}

// DeletedIncarnation stands for the incarnation of the only deleted host of a name whose data is kept.
const DeletedIncarnation = "deleted"

// PointQuery selects a page of points, which begins with the chosen one. A Limit of zero takes all from there on.
type PointQuery struct {
	PointChoice
	Limit int
}

// PointList is a page of points, newest first.
type PointList struct {
	Points []Point `json:"points"`
	// Total counts all points that are kept, and Oldest is the last of them.
	Total  int    `json:"total"`
	Oldest *Point `json:"oldest,omitempty"`
	// Newer and Older are the ids of the points with which the pages on each side begin.
	Newer string `json:"newer,omitempty"`
	Older string `json:"older,omitempty"`
	// LastRestore is set while the last restore in place can be undone.
	LastRestore *LastRestore `json:"last_restore,omitempty"`
}

// LastRestore is a restore in place. To restore the point Replaced undoes it.
type LastRestore struct {
	Time     time.Time `json:"time"`
	Replaced Point     `json:"replaced"`
}

// PointChoice selects a point: by id, or the newest at or before a time. With
// neither it is the newest.
type PointChoice struct {
	Point string     `json:"point,omitempty"`
	At    *time.Time `json:"at,omitempty"`
}

// Restore asks for a host's data to go back to a point, which must be chosen
// unless As is set.
type Restore struct {
	Point string     `json:"point,omitempty"`
	At    *time.Time `json:"at,omitempty"`
	// As names a new host to create from the point, leaving this one as it is.
	As string `json:"as,omitempty"`
}

// Restored is the result of a restore.
type Restored struct {
	Host  Host  `json:"host"`
	Point Point `json:"point"`
	// Replaced is the id of the point that undoes a restore in place.
	Replaced string `json:"replaced,omitempty"`
	// Warnings say what a new host did not get from the one that it is a copy of.
	Warnings []string `json:"warnings,omitempty"`
}

// Transfer is a restore or an upload that is under way.
type Transfer struct {
	// Action is restoring or saving.
	Action string `json:"action"`
	Done   int64  `json:"done_bytes"`
	Total  int64  `json:"total_bytes"`
}

// Replication says how much of a host's data the store has.
type Replication struct {
	// Point is the newest point known to be saved.
	Point string `json:"point,omitempty"`
	// Healthy is false while rounds fail or a file cannot be saved.
	Healthy bool `json:"healthy"`
	// LagSeconds is the age of the oldest change that is not saved.
	LagSeconds float64 `json:"lag_seconds"`
	Error      string  `json:"error,omitempty"`
	// Problems names files that are not saved, each with the reason.
	Problems []string `json:"problems,omitempty"`
	// Slow names files that make answers slow, each with what would help. It has no bearing on Healthy.
	Slow     []string  `json:"slow,omitempty"`
	Transfer *Transfer `json:"transfer,omitempty"`
}

// Verification is the result of really restoring one host's newest point.
type Verification struct {
	Host      string `json:"host"`
	OK        bool   `json:"ok"`
	Point     string `json:"point,omitempty"` // empty if the host has no data yet
	Files     int    `json:"files"`
	Databases int    `json:"databases"`
	Bytes     int64  `json:"bytes"`
	Error     string `json:"error,omitempty"`
}

// Exec asks for a command to run with a host's data, user and environment.
type Exec struct {
	Command []string `json:"command"`
	// Terminal asks for a pseudo-terminal. The input is then one TerminalInput a line.
	Terminal *Terminal `json:"terminal,omitempty"`
}

// Terminal describes the caller's terminal.
type Terminal struct {
	// Term is the value of TERM.
	Term string       `json:"term,omitempty"`
	Size TerminalSize `json:"size,omitzero"`
}

// TerminalSize counts characters.
type TerminalSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// TerminalInput is one line of the input to an exec that has a terminal.
type TerminalInput struct {
	Stdin []byte        `json:"stdin,omitempty"`
	Size  *TerminalSize `json:"size,omitempty"`
}

// Exit is how a command ended. It is sent once the command's writes are saved.
type Exit struct {
	// Code is the exit status, or 128 plus the number of the signal.
	Code int `json:"code"`
}

// ExecFrame is one line of the answer to an exec. The last has Exit. A line
// with no field only shows that the call is alive.
type ExecFrame struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Exit   *Exit  `json:"exit,omitempty"`
	// Started says that a command with a terminal runs and takes input.
	Started bool `json:"started,omitempty"`
}

// The headers that describe an export.
const (
	HeaderPoint      = "Torpor-Point"
	HeaderPointTime  = "Torpor-Point-Time"
	HeaderFilesBytes = "Torpor-Bytes"
)
