package state

import (
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/upkeep"
)

// Maintenance is the cluster's policy for the watchdog and for planned work.
type Maintenance struct {
	Policy upkeep.Policy
	// Revision counts the changes to the policy.
	Revision uint64
	// OpenUntil is the end of the window that is open, as the leader has worked it
	// out. Replicas cannot do that, since their time zone files may differ.
	OpenUntil time.Time
}

// Open reports whether it is inside a window, or there are none.
func (m Maintenance) Open() bool { return len(m.Policy.Windows) == 0 || !m.OpenUntil.IsZero() }

// Maintenance returns the policy.
func (s *State) Maintenance() Maintenance {
	if s.maintenance == nil {
		return Maintenance{Policy: upkeep.Default}
	}
	return *s.maintenance
}

// SetMaintenance replaces the policy that has the revision before its own.
type SetMaintenance struct{ Maintenance Maintenance }

func (cmd SetMaintenance) apply(tx *txn) error {
	if cmd.Maintenance.Revision != tx.Maintenance().Revision+1 {
		return fault.New(fault.Stale, "the maintenance policy was changed meanwhile; try again")
	}
	tx.maintenance = &cmd.Maintenance
	tx.revise()
	return nil
}

// NoteWindow says that a window of one revision of the policy has opened or, with no time, closed.
type NoteWindow struct {
	Revision  uint64
	OpenUntil time.Time
}

func (cmd NoteWindow) apply(tx *txn) error {
	if m := tx.Maintenance(); m.Revision == cmd.Revision {
		m.OpenUntil = cmd.OpenUntil
		tx.maintenance = &m
	}
	return nil
}

// closeWindow keeps a new leader from starting work in a window that its predecessor never saw close.
func (tx *txn) closeWindow() {
	if m := tx.Maintenance(); !m.OpenUntil.IsZero() && !tx.now.Before(m.OpenUntil) {
		m.OpenUntil = time.Time{}
		tx.maintenance = &m
	}
}

// Maintain queues maintenance jobs. It skips hosts that have such a job, or can take none.
type Maintain struct {
	Hosts []HostRef
	// Action is a restart, or a swap for an update.
	Action queue.Action
	Job    string
	// Key is given to each operation, also to one that was there already.
	Key string
}

func (cmd Maintain) apply(tx *txn) error {
	if cmd.Action != queue.Restart && cmd.Action != queue.Swap {
		return fault.New(fault.Invalid, "%.40q is not a kind of maintenance", cmd.Action)
	}
	source := queue.Source{Kind: queue.Maintenance, ID: cmd.Job}
	for _, ref := range cmd.Hosts {
		c, err := tx.Find(ref)
		if err != nil || !tx.Maintainable(c, cmd.Action) {
			continue
		}
		ops := tx.OperationsOn(c)
		if i := slices.IndexFunc(ops, func(op queue.Operation) bool { return op.Action == cmd.Action && op.From(source) }); i >= 0 {
			ops[i].Key = cmd.Key
			tx.putOperation(ops[i])
		} else {
			tx.enqueue(c, queue.Operation{Action: cmd.Action, Sources: []queue.Source{source}, Key: cmd.Key})
		}
	}
	return nil
}

// Maintainable reports whether a host may be restarted, or for a swap, has an update to try.
func (s *State) Maintainable(c *claim.Claim, action queue.Action) bool {
	start := s.Start(c, true)
	if denial, _ := s.Denial(c); denial != "" || start.Withheld || c.Base().IsZero() {
		return false
	}
	return action == queue.Restart || start.Trial && c.Trial == nil
}

// afterFailure is how long a host whose automatic job has failed gets no other.
const afterFailure = time.Hour

// automatic returns a function that tells whether a host is free for an automatic job, and how many such jobs to queue at most.
func (s *State) automatic(now time.Time) (free func(*claim.Claim) bool, slots int) {
	slots = 2 * s.Maintenance().Policy.Concurrency
	busy, decide := map[string]bool{}, s.Decider()
	for op := range s.Operations() {
		job := op.Asked(queue.Maintenance)
		failedLately := job && op.State != queue.Done && now.Sub(op.EndedAt) < afterFailure
		if op.Live() || failedLately {
			busy[op.Incarnation] = true
		}
		// A job that waits for an operator must not keep the rest waiting.
		if job && (op.Started() || op.Live() && decide(op).Clears()) {
			slots--
		}
	}
	return func(c *claim.Claim) bool { return !busy[c.Incarnation] }, max(slots, 0)
}

// Restartable returns the first few of some hosts that are free for a periodic restart.
func (s *State) Restartable(candidates []HostRef, now time.Time) (hosts []HostRef) {
	if len(candidates) == 0 {
		return nil
	}
	free, slots := s.automatic(now)
	for _, ref := range candidates {
		if c, err := s.Find(ref); err == nil && len(hosts) < slots && free(c) && s.Maintainable(c, queue.Restart) {
			hosts = append(hosts, ref)
		}
	}
	return hosts
}

// LongSleepers returns the first few free hosts that have yet to try a build which has
// been their app's for a while. It also reports whether the queue had a free slot.
func (s *State) LongSleepers(now time.Time) (hosts []HostRef, hadSlots bool) {
	free, slots := s.automatic(now)
	for app := range s.Apps() {
		if app.Rollout.Active() || now.Sub(app.Rollout.PromotedAt) < s.Maintenance().Policy.UpdateAfter {
			continue
		}
		for c := range s.ClaimsOf(app.Name, "") {
			if len(hosts) == slots {
				return hosts, slots > 0
			}
			if c.Good != app.Build && free(c) && s.Maintainable(c, queue.Swap) {
				hosts = append(hosts, RefOf(c))
			}
		}
	}
	return hosts, slots > 0
}
