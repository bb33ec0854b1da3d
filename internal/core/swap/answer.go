package swap

import (
	"errors"

	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
)

// Answer is the outcome of a call to the host's holder.
type Answer struct {
	Err error
	// Lost is set if Err only says that the holder did not answer.
	Lost bool
}

// Transient reports whether the call failed for a reason that says nothing of the host or of the build.
func (a Answer) Transient() bool {
	switch fault.CodeOf(a.Err) {
	case fault.Stale, fault.NoQuorum, fault.Timeout, fault.Unavailable:
		return true
	default:
		failure, _ := errors.AsType[lifecycle.Failure](a.Err)
		return a.Lost || failure.Reason == lifecycle.NoQuorum
	}
}

// Answered returns the step that follows an Ask. It is never another Ask.
func Answered(op queue.Operation, answer Answer) Step {
	code := fault.CodeOf(answer.Err)
	switch {
	case answer.Err == nil && op.State == queue.Running:
		return AwaitHealth{}
	case answer.Err == nil, answer.Transient():
		return Wait{}
	case code == fault.Stopped, code == fault.Fenced:
		return Cancel{Code: code, Why: answer.Err}
	}
	return Fail{Err: answer.Err}
}
