package swap

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

// Step is what the scheduler does next. Finish, Cancel, Requeue and Fail end the operation's turn.
type Step interface{ step() }

// Wait does nothing until the facts may have changed.
type Wait struct{}

// Ask tells the host's holder to swap. With IfEmpty, a host that has a request or a stream in flight refuses.
type Ask struct {
	Build   buildid.Start
	IfEmpty bool
}

// AwaitHealth records that the host has swapped, which lets the next host begin while this one settles.
type AwaitHealth struct{}

// Finish ends the operation as done.
type Finish struct{}

// Cancel ends the operation as not needed.
type Cancel struct {
	Code fault.Code
	Why  error
}

// Requeue sends the operation back to the queue, until the host's node has a free slot.
type Requeue struct{}

// Fail ends the operation as failed, and aborts a trial that has not reached its probe.
type Fail struct{ Err error }

func (Wait) step()        {}
func (Ask) step()         {}
func (AwaitHealth) step() {}
func (Finish) step()      {}
func (Cancel) step()      {}
func (Requeue) step()     {}
func (Fail) step()        {}
