package lifecycle

import (
	"time"

	"torpor/internal/core/buildid"
)

// Event is something that happened to a host.
type Event interface{ event() }

// timed is an event that means nothing once its turn is over.
type timed interface{ turn() Turn }

// Of tags an event with the turn that asked for it.
type Of Turn

func (o Of) turn() Turn { return Turn(o) }
func (Of) event()       {}

// Replanned says that the replicated state asks something else of the host.
type Replanned struct{ Plan Plan }

// RequestsWaiting says that requests are waiting.
type RequestsWaiting struct{}

// Withdrawn says that an asker no longer waits. It is answered with Why.
type Withdrawn struct {
	ID  AskID
	Why error
}

// Restarted says that the actor panicked, and lost the message it was handling.
type Restarted struct {
	// Alive is true if the current turn's app passed its probe and still runs.
	Alive bool
}

// Ready says that the app passed its probe.
type Ready struct{ Of }

// Failed says that a launch failed, or that the app or its sidecar exited.
type Failed struct {
	Of
	Failure Failure
}

// Overlapped says that a build has passed its probe beside the old one, or that it failed and is gone.
type Overlapped struct {
	Of
	Failure Failure
}

// Worked says that a task has ended.
type Worked struct {
	Of
	Err error
}

// Halted ends a Halt, with the proof or with why there is none.
type Halted struct {
	Of
	Proof Proof
	Doubt string
}

// Timer says that the most recent SetTimer is due.
type Timer struct {
	Of
	// Busy is true while the app keeps itself awake.
	Busy bool
	// Quiet is the time since the host last had a request.
	Quiet time.Duration
}

// Crowded says that the node needs the room of a host that is idle.
type Crowded struct {
	Of
	// Busy is true while the app keeps itself awake.
	Busy bool
	// SwapHelps is set if the node lacks memory alone, and has swap.
	SwapHelps bool
}

// SlowStart follows Ready, or a switch, for an app that is slow to start and sets no idle of its own.
type SlowStart struct{ Of }

// DozedDeeply is WentQuiet for a HoldIfIdle that a hibernation is to follow.
type DozedDeeply struct {
	Of
	Quiet time.Duration
}

// HibernationDone ends the Hibernate with the given number.
type HibernationDone struct {
	Of
	Number int
	Busy   bool
}

// WentQuiet says that HoldIfIdle closed admission.
type WentQuiet struct{ Of }

// Dozed is WentQuiet for a HoldIfIdle that a freeze is to follow.
type Dozed struct{ Of }

// StillActive says that HoldIfIdle left admission open.
type StillActive struct {
	Of
	Remaining time.Duration
}

func (Replanned) event()       {}
func (RequestsWaiting) event() {}
func (Asked) event()           {}
func (Withdrawn) event()       {}
func (Restarted) event()       {}

// Effect is something that the host's actor must do.
type Effect interface{ effect() }

// Launch starts a build. It reports Ready or Failed, and after Ready, Failed
// if the app dies. Whatever it reports, only a Halt ends what it started.
type Launch struct {
	Turn  Turn
	Build buildid.Start
}

// Work starts the task of an ask. It reports Worked, and a Halt follows.
type Work struct {
	Turn  Turn
	Build buildid.Start
	Task  AskID
}

// Halt cancels a launch still under way, drains requests, ends the processes,
// proves them gone and records that, with Health, on disk. It reports Halted.
type Halt struct {
	Turn   Turn
	Health Health
	// Cause is the failure that ends the turn, unless it gets another try at once.
	Cause Failure
}

// Overlap starts a build beside the one that runs. It reports Overlapped. A Halt ends both.
type Overlap struct {
	Turn  Turn
	Build buildid.Start
}

// Switch sends requests to the build that has overlapped, and ends the old one once they have left it.
type Switch struct{}

// SetTimer replaces the host's one timer.
type SetTimer struct {
	Turn  Turn
	After time.Duration
}

// HoldIfIdle closes admission in one step with finding that no request has
// been in flight for the given time. It reports Then or StillActive.
type HoldIfIdle struct {
	Turn Turn
	For  time.Duration
	Then Event
}

// Freeze pauses the processes of the current turn, until Thaw or Halt.
type Freeze struct{}

// Hibernate follows a Freeze. It saves the data, gives the memory to swap, and reports HibernationDone, unless a Thaw or a Halt comes first.
type Hibernate struct {
	Turn   Turn
	Number int
}

// Thaw lets them run again. It may be repeated.
type Thaw struct{}

func (Launch) effect()     {}
func (Work) effect()       {}
func (Overlap) effect()    {}
func (Switch) effect()     {}
func (Freeze) effect()     {}
func (Hibernate) effect()  {}
func (Thaw) effect()       {}
func (Halt) effect()       {}
func (SetTimer) effect()   {}
func (HoldIfIdle) effect() {}
func (Admission) effect()  {}
func (Answer) effect()     {}
