package state

import (
	"torpor/internal/core/claim"
)

// TakeEpoch hands a host's holder a fresh epoch.
type TakeEpoch struct {
	Host HostRef
	By   claim.Holder
	ID   string
}

func (cmd TakeEpoch) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.TakeEpoch(cmd.By, cmd.ID) })
}

// CommitEpoch makes an epoch whose base is uploaded the source of a host's data.
type CommitEpoch struct {
	Host     HostRef
	By       claim.Holder
	Base     claim.Position
	Replaces uint64
	// Restore is the id of the restore that this completes, if any.
	Restore string
}

func (cmd CommitEpoch) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) {
		return c.CommitEpoch(cmd.By, cmd.Base, cmd.Replaces, cmd.Restore)
	})
}

// Saved is a round that the store has.
type Saved struct {
	Host HostRef
	At   claim.Position
}

// NoteSaved records positions. It skips positions that have gone stale.
type NoteSaved struct {
	By    claim.Holder
	Saved []Saved
}

func (cmd NoteSaved) apply(tx *txn) error {
	for _, saved := range cmd.Saved {
		_ = tx.act(saved.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.Advance(cmd.By, saved.At) })
	}
	return nil
}

// BeginRestore starts to put a host's data back to a point.
type BeginRestore struct {
	Host  HostRef
	ID    string
	Point claim.Position
}

func (cmd BeginRestore) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.BeginRestore(cmd.ID, cmd.Point) })
}

// AbandonRestore gives a restore up.
type AbandonRestore struct {
	Host HostRef
	ID   string
	Why  string
}

func (cmd AbandonRestore) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.AbandonRestore(cmd.ID, cmd.Why) })
}
