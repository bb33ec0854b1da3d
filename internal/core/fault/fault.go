// Package fault gives every failure that a user can meet a stable code.
package fault

import (
	"errors"
	"fmt"
)

// Code is the word that scripts match on. A released code keeps its meaning.
type Code string

// The codes of the API and the CLI.
const (
	Internal     Code = "internal"
	Invalid      Code = "invalid"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"
	NotFound     Code = "not-found"
	Taken        Code = "taken"
	Conflict     Code = "conflict"
	Stale        Code = "stale"
	TooLarge     Code = "too-large"
	Timeout      Code = "timeout"
	NoQuorum     Code = "no-quorum"
	Unavailable  Code = "unavailable"

	MethodNotAllowed Code = "method-not-allowed"

	// Usage and Cancelled come only from the command line, never from a node.
	Usage     Code = "usage"
	Cancelled Code = "cancelled"

	InvalidConfig Code = "invalid-config"
	InvalidBuild  Code = "invalid-build"
	DeployFailed  Code = "deploy-failed"
	MoveFailed    Code = "move-failed"

	// Fenced, Stopped and WakeFailed say why a host did not wake.
	Fenced     Code = "fenced"
	Stopped    Code = "stopped"
	WakeFailed Code = "wake-failed"

	FenceHeld         Code = "fence-held"
	FenceGeneration   Code = "fence-generation"
	FenceNotInstalled Code = "fence-not-installed"
	StopUnproven      Code = "stop-unproven"

	// DataDamaged says that the store lacks part of a host's data, or has a corrupt copy.
	DataDamaged      Code = "data-damaged"
	StoreUnavailable Code = "store-unavailable"
	// NotSaved says that a write may have been made, but is not known to be in the store.
	NotSaved Code = "not-saved"
)

// LastOutput begins the part of a message that an app printed, which runs to the message's end.
const LastOutput = "last output:"

// Error is a failure with a code and a message that tells the user what to do.
type Error struct {
	Code Code
	err  error
}

// New formats an error as fmt.Errorf does, %w included, and gives it a code.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// CodeOf returns the outermost code in err's chain: Internal if there is none,
// and the empty code for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Internal
}
