package state

import (
	"iter"
	"time"
)

// AuditKept is how many entries the audit trail keeps. Every node has them in memory.
const AuditKept = 10_000

// AuditEntry is one API call that changes something, or takes data out.
type AuditEntry struct {
	// ID is given when the entry is committed, and rises by one.
	ID uint64
	// Key is chosen by the Node that serves the call.
	Key, Node string
	Time      time.Time
	// Actor is the name of the caller's token, and Scope the account that the token is confined to.
	Actor, TokenID, Scope string
	From                  string
	Action                string
	// Account is the one that the call is about, if any. App is a full name.
	Account, App, Host, Target string
	Detail                     string
	// Result is empty until the call has ended.
	Result string
}

// Audit yields the entries whose ids are below before, newest first.
func (s *State) Audit(before uint64) iter.Seq[AuditEntry] {
	return func(yield func(AuditEntry) bool) {
		for id := min(before-1, s.meta.Audited); ; id-- {
			if entry, kept := s.audit.get(numberKey(id)); !kept || !yield(entry) {
				return
			}
		}
	}
}

// NoteCalls adds calls to the audit trail, or the results of calls that the trail already has.
type NoteCalls struct{ Entries []AuditEntry }

func (cmd NoteCalls) apply(tx *txn) error {
	defer tx.audit.inPlace()()
	defer tx.auditByKey.inPlace()()
	for _, entry := range cmd.Entries {
		id, known := tx.auditByKey.get(auditOwner(entry))
		if !known {
			tx.meta.Audited++
			id = tx.meta.Audited
		} else if old, _ := tx.audit.get(numberKey(id)); old.Result != "" {
			continue
		}
		entry.ID = id
		tx.putAuditEntry(entry)
		if oldest, over := tx.audit.get(numberKey(tx.meta.Audited - AuditKept)); over {
			tx.audit.remove(numberKey(oldest.ID))
			tx.auditByKey.remove(auditOwner(oldest))
		}
	}
	return nil
}

// auditOwner includes the node, so that no node can rewrite another's entry.
func auditOwner(entry AuditEntry) string { return entry.Node + "/" + entry.Key }

func (s *State) putAuditEntry(entry AuditEntry) {
	s.audit.put(numberKey(entry.ID), entry)
	s.auditByKey.put(auditOwner(entry), entry.ID)
}
