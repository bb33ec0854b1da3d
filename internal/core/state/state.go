// Package state is what Raft replicates, and the commands that change it.
package state

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

// State is one immutable version of the cluster's state. The zero value is a
// cluster that has not been founded.
type State struct {
	meta    Meta
	nodes   table[Node]
	regions table[Region]
	remains table[Remains] // by incarnation
	tokens  table[Token]   // by hash
	apps    table[App]
	builds  table[*Build]
	claims  table[*claim.Claim]

	operations table[Operation] // by id
	accounts   table[Account]
	invites    table[Invite]  // by hash
	removed    table[Removal] // by node id
	callers    table[Caller]  // by node id

	// maintenance is nil until an operator sets a policy.
	maintenance *Maintenance
	timetables  table[Timetable]
	calls       table[ScheduledCall]
	audit       table[AuditEntry] // by id
	losses      table[NodeLoss]   // by enrollment
	takeovers   table[Takeover]   // by enrollment and host

	// The rest is derived from the apps, the claims, the operations and the audit trail.
	activeRollouts set
	hostsByApp     set
	incarnations   set
	hostCounts     table[int]
	hostsByKey     table[string]
	hostsByAlias   table[string]
	nodeCounts     table[int]
	standbyCounts  table[int] // by region and node
	cohorts        table[Cohort]
	flagged        set
	neverIdle      set                     // by app and host: those whose own idle is "never"
	liveOperations table[*queue.Operation] // by incarnation and id
	pending        set
	auditByKey     table[uint64]
}

// Meta is the state that belongs to no table.
type Meta struct {
	// Index is the position in the log of the last command applied.
	Index     uint64
	ClusterID string
	// Serial is the last number handed out to a host or an enrollment.
	Serial uint64
	// Home is the first node's region, which takes the hosts that name none.
	Home string
	// Ticks counts the batches of renewals, and Revision the changes to the catalog.
	Ticks, Revision uint64
	// Operations and Audited are the ids of the newest operation and audit entry.
	Operations, Audited uint64
	// Generation counts the recoveries, and Predecessors lists the clusters that they ended.
	Generation   uint64
	Predecessors []string
	// FormerLedgers lists where usage went before, so that a report can say what it lacks.
	FormerLedgers []FormerLedger
}

// Meta returns the state that belongs to no table.
func (s *State) Meta() Meta { return s.meta }
