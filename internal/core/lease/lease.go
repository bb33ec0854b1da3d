// Package lease decides when a worker may run hosts, and when the leader may
// fence it. Its times are spans on the clock of whoever asks, which keeps
// running through a suspend and never jumps.
package lease

import "time"

const (
	// Raft is the lease from a renewal that is committed and that the node has applied.
	Raft = 3 * time.Second
	// Witness is the lease from finding no fence marker in the store.
	Witness = time.Second
	// Tick is the pause between batches of renewals.
	Tick = 500 * time.Millisecond
	// WitnessEvery is the pause between reads of the marker, while they are needed.
	WitnessEvery = Witness / 4

	// RaftOver and WitnessOver are how long another clock must wait for a lease
	// to be over. The tenth allows for drift.
	RaftOver    = Raft + Raft/10
	WitnessOver = Witness + Witness/10
)

// Leases is the Raft lease and the witness lease of one enrollment. The zero value has neither.
type Leases struct{ raft, witness time.Duration }

// Renewed takes in a renewal that was asked for at the given time.
func (r Leases) Renewed(asked time.Duration) Leases {
	r.raft = max(r.raft, asked+Raft)
	return r
}

// Witnessed takes in a read of the marker that began at the given time and
// found none. It counts only after a Raft lease, which shows that the node's
// state is new enough to act on.
func (r Leases) Witnessed(asked time.Duration) Leases {
	if r.raft > 0 {
		r.witness = max(r.witness, asked+Witness)
	}
	return r
}

// Until returns when the later of the two leases ends.
func (r Leases) Until() time.Duration { return max(r.raft, r.witness) }

// NeedsWitness reports whether the Raft lease is near enough to its end for the
// store to be asked. While renewals come, the store never is.
func (r Leases) NeedsWitness(now time.Duration) bool { return r.raft > 0 && r.raft-now < Witness }
