package wire

import "time"

// How long a node waits for a call's result when the caller names no timeout.
const (
	DefaultTimeout      = 5 * time.Minute
	DefaultFenceTimeout = 2 * time.Minute
)
