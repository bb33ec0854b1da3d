package state

import "torpor/internal/core/claim"

// These two commands do at once what the product does when an operation has its turn.

// SetStopped makes a host refuse wakes, or accept them again.
type SetStopped struct {
	Host    HostRef
	Stopped bool
}

func (cmd SetStopped) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.SetStopped(cmd.Stopped) })
}

// BeginDelete starts to delete one life of a hostname.
type BeginDelete struct {
	Host     HostRef
	ID       string
	Purge    bool
	IfUnused bool
}

func (cmd BeginDelete) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		return c.BeginDelete(cmd.ID, cmd.Purge, cmd.IfUnused)
	})
}
