package state

import (
	"reflect"
	"slices"
	"time"

	"torpor/internal/core/claim"
)

// Command is a change to the state. Time and ids arrive with it, so that every
// replica computes the same result, and applying it again changes nothing more.
type Command interface {
	apply(tx *txn) error
}

// Changes names what a command altered.
type Changes struct {
	Hosts []string
	Apps  []string
	// Nodes is set by any change to a member but the renewal of its lease.
	Nodes bool
}

type txn struct {
	State
	now     time.Time
	changes Changes
}

// Apply returns the state after the command at the given place in the log. A
// refused command changes nothing but the index.
func (s *State) Apply(index uint64, now time.Time, cmd Command) (*State, Changes, error) {
	tx := txn{State: *s, now: now}
	if err := cmd.apply(&tx); err != nil {
		return s.at(index), Changes{}, err
	}
	return tx.at(index), tx.changes, nil
}

func (s *State) at(index uint64) *State {
	next := *s
	next.meta.Index = index
	return &next
}

// revise notes that the catalog in the stores is out of date.
func (tx *txn) revise() { tx.meta.Revision++ }

func (tx *txn) nextSerial() uint64 {
	tx.meta.Serial++
	return tx.meta.Serial
}

// change replaces ref's claim with what step makes of it.
func (tx *txn) change(ref HostRef, step func(claim.Claim) (claim.Claim, error)) error {
	before, err := tx.Find(ref)
	if err != nil {
		return err
	}
	after, err := step(*before)
	if err != nil {
		return err
	}
	if tx.outdatesRecord(*before, after) && !after.Leaving() {
		after = after.RewriteRecord()
	}
	after = after.Without(func(d claim.Duty) bool { return tx.Obsolete(&after, d) })
	if reflect.DeepEqual(after, *before) {
		return nil
	}
	after.Version++
	tx.recordTakeover(before, &after)
	if !after.Free() {
		return tx.add(&after)
	}
	tx.leave(&after)
	tx.forget(before)
	return nil
}

func (s *State) outdatesRecord(before, after claim.Claim) bool {
	was, is := before.Record(), after.Record()
	return is.Outdates(was) || is.BoundTo != was.BoundTo && s.HasRolloutRules()
}

// forget removes a host, and ends all that waits for it.
func (tx *txn) forget(c *claim.Claim) {
	tx.removeClaim(c)
	tx.endOperationsOn(c)
	tx.leaveBeta(c)
	tx.changes.Hosts = append(tx.changes.Hosts, c.Name)
}

// act applies a step that a host's executor proposes. It refuses an executor whose node is fenced.
func (tx *txn) act(ref HostRef, by claim.Holder, step func(claim.Claim) (claim.Claim, error)) error {
	if _, err := tx.unfenced(by); err != nil {
		return err
	}
	return tx.change(ref, step)
}

func (tx *txn) add(c *claim.Claim) error {
	if err := c.Malformed(); err != nil {
		return err
	}
	tx.putClaim(c)
	tx.changes.Hosts = append(tx.changes.Hosts, c.Name)
	return nil
}

func (tx *txn) saveApp(app App) {
	old, _ := tx.apps.get(app.Name)
	deployed := old.Build != app.Build || old.Rollout.ID != app.Rollout.ID
	betaChanged := old.Beta.ID != app.Beta.ID || old.Beta.Phase != app.Beta.Phase
	if deployed || betaChanged || !slices.Equal(old.Env, app.Env) {
		tx.revise()
	}
	if old.Build != app.Build {
		tx.retime(app, tx.now)
	}
	tx.putApp(app)
	tx.changes.Apps = append(tx.changes.Apps, app.Name)
}
