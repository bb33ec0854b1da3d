package wire

import "time"

// How long a node waits for a call's result when the caller names no timeout.
const (
	DefaultTimeout      = 5 * time.Minute
	DefaultFenceTimeout = 2 * time.Minute
)

// MaxPage is the largest number of hosts on one page.
const MaxPage = 1000

// The states in which a rollout has ended.
const (
	RolloutDone       = "done"
	RolloutFailed     = "failed"
	RolloutRolledBack = "rolled-back"
)
