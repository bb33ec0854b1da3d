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

// Status is how a host's data stands.
type Status struct {
	replica.Status
	// Local is true if the node has a copy.
	Local    bool
	Transfer *Transfer
}

// Healthy reports whether all of the data is being saved.
func (s Status) Healthy() bool { return s.Err == nil && len(s.Problems) == 0 && s.Lag < stalledAfter }

// Status calls no store.
func (k *Manager) Status(c *claim.Claim) Status {
	status := k.status(c)
	status.Err = cmp.Or(status.Err, k.damageOf(state.RefOf(c), c.Source.Epoch))
	return status
}

func (k *Manager) status(c *claim.Claim) Status {
	k.mu.Lock()
	d := k.open[c.Incarnation]
	k.mu.Unlock()
	status := Status{Status: replica.Status{Position: c.Source}}
	if d != nil {
		if status = d.status(); status.Local {
			return status
		}
		status.Position = c.Source
	}
	record, _ := k.dir(state.RefOf(c)).Read() // the host's state tells of a damaged record
	if status.Local = record.Position.Epoch > 0; record.Position.Epoch == c.Source.Epoch {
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

func (k *Manager) opened() []*Data {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.open))
}
