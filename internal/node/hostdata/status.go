package hostdata

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/storage/replica"
)

// The actions of a Transfer.
const (
	Restoring = "restoring"
	Saving    = "saving"
)

// stalledAfter is the lag at which a replica is unhealthy though no round has failed.
const stalledAfter = 2 * time.Minute

// Transfer is a restore or an upload that is under way.
type Transfer struct {
	Action      string
	Done, Total int64
}

// Status is the state of a host's data.
type Status struct {
	replica.Status
	// Local is true if the node has a copy.
	Local    bool
	Transfer *Transfer
}

// Healthy reports whether all of the data is being saved.
func (s Status) Healthy() bool { return s.Err == nil && len(s.Problems) == 0 && s.Lag < stalledAfter }

// Status reports on a host's data. It calls no store.
func (m *Manager) Status(c *claim.Claim) Status {
	status := m.status(c)
	status.Err = cmp.Or(status.Err, m.damageOf(state.RefOf(c), c.Source.Epoch))
	return status
}

func (m *Manager) status(c *claim.Claim) Status {
	m.mu.Lock()
	d := m.open[c.Incarnation]
	m.mu.Unlock()
	status := Status{Status: replica.Status{Position: c.Source}}
	if d != nil {
		status = d.status()
		if status.Local {
			return status
		}
		status.Position = c.Source
	}
	record, _ := m.dir(state.RefOf(c)).Read() // the host's state tells of a damaged record
	status.Local = record.Position.Epoch > 0
	if record.Position.Epoch == c.Source.Epoch {
		status.Position.Round, status.Problems = max(c.Source.Round, record.Position.Round), record.Problems
	}
	return status
}

func (d *Data) status() Status {
	status := Status{Transfer: d.transfer.Load()}
	if attached := d.Replica(); attached != nil {
		status.Status, status.Local = attached.Status(), true
	}
	return status
}

func (m *Manager) opened() []*Data {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.open))
}
