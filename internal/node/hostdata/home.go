package hostdata

import (
	"context"

	"torpor/internal/core/state"
)

// HasUnsavedHome reports whether a host last ran in format 1, and left something in
// its HOME. The store lacks that until a new epoch begins from this node's copy.
func (m *Manager) HasUnsavedHome(ref state.HostRef) bool { return m.dir(ref).HasUnsavedHome() }

// SaveHome begins a new epoch from a stopped host's local copy, if that is in format 1. FinishStop must follow.
func (d *Data) SaveHome(ctx context.Context) error {
	if err := d.lease.Await(ctx); err != nil {
		return err
	}
	return d.openLocal(ctx)
}
