package state

import (
	"reflect"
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
	err := cmd.apply(&tx)
	next := tx.State
	if err != nil {
		next, tx.changes = *s, Changes{}
	}
	next.meta.Index = index
	return &next, tx.changes, err
}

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
	if err != nil || reflect.DeepEqual(after, *before) {
		return err
	}
	after.Version++
	if after.Free() {
		tx.leave(&after)
		tx.removeClaim(&after)
	} else {
		tx.putClaim(&after)
	}
	tx.changes.Hosts = append(tx.changes.Hosts, ref.Name)
	return nil
}

func (tx *txn) saveApp(app App) {
	tx.putApp(app)
	tx.changes.Apps = append(tx.changes.Apps, app.Name)
}
