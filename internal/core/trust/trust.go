// Package trust decides which copy of a host's data a node may use: the local
// folder, or the store's.
//
// Wake and Recovery need facts that cost a store call or a look at the disk,
// and most cases need few of them. So Next returns either a verdict or the one
// question that it needs answered. The caller records the answer and calls Next again.
package trust

import "torpor/internal/core/claim"

// Answer is the answer to a question. The zero value means that the question has not been asked.
type Answer[T any] struct {
	known bool
	value T
}

// Known returns the answer value.
func Known[T any](value T) Answer[T] { return Answer[T]{known: true, value: value} }

// Stored is the newest point of an epoch in the store.
type Stored struct {
	At claim.Position
	// Damaged is set if the point cannot be loaded. At then means nothing.
	Damaged bool
}

// Current returns the position that a host has reached at least. That is the
// claimed one, unless the store shows that a later epoch has been live, as it
// does when Raft's own disk has gone back in time.
func Current(claimed, live claim.Position) claim.Position {
	if live.Epoch > claimed.Epoch {
		return live
	}
	return claimed
}
