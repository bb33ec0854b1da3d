package meter

import (
	"context"
	"errors"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/storage/history"
	"torpor/internal/storage/ledger"
)

const (
	foldEvery    = 5 * time.Minute
	compareEvery = 6 * time.Hour
	// maxRemeasured bounds the hosts that one comparison measures, so that folds go on.
	maxRemeasured = 2000
	syncTimeout   = 10 * time.Second
)

func (m *Meter) keepFolding(ctx context.Context) {
	nextComparison := time.Now().Add(foldEvery)
	for pause(ctx, foldEvery, m.foldSoon) {
		keeper, crowded := m.keepsLedger(), m.unfolded.Swap(0) >= foldAtBytes
		if !keeper && !crowded {
			continue
		}
		if err := m.ledger.Fold(ctx, present(), usage.At(m.cfg.SureTime())); !errors.Is(err, ledger.ErrOvertaken) {
			m.failed(ctx, stepFold, err)
		}
		if !keeper || time.Now().Before(nextComparison) && !hurried() {
			continue
		}
		complete, err := m.compare(ctx)
		m.failed(ctx, stepCompare, err)
		if complete {
			nextComparison = time.Now().Add(compareEvery)
		}
	}
}

// keepsLedger picks the region's first store node of this version, since an older one may not fold. A second folder only wastes work.
func (m *Meter) keepsLedger() bool {
	now := m.cfg.Cluster.State()
	self, _ := now.NodeByID(m.cfg.ID)
	nodes := now.StoreNodes(m.cfg.Region)
	first := slices.IndexFunc(nodes, func(n state.Node) bool { return n.Profile.Version == self.Profile.Version })
	return first >= 0 && nodes[first].ID == m.cfg.ID
}

// compare brings the ledger's levels in line with this region's hosts. It makes up for readings that a crash
// has lost, and for hosts that have slept since before usage was counted. It reports whether it got through all.
func (m *Meter) compare(ctx context.Context) (complete bool, err error) {
	view, err := m.ledgerOf(m.cfg.Cluster.State().MainRegion()).Open(ctx, present())
	if err != nil {
		return false, err
	}
	// Corrections have the time before the state is read, so that any later change overrules them.
	// The state is the leader's and is newer than the view, so a host that it lacks is deleted.
	at := present() - 1
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	now, err := m.cfg.Cluster.Sync(syncing)
	if err != nil {
		return false, err
	}
	// unmeasured has the time of each host's last reading of its data.
	unmeasured := map[*claim.Claim]usage.Instant{}
	for r, err := range usage.Merge(view.Records(ctx, usage.Span{From: at, To: at + 1}, ""), hostsOf(now, "", usageless)) {
		if err != nil {
			return false, err
		}
		c, _ := now.Find(refOf(r.Host))
		if c != nil && (c.Region != m.cfg.Region || c.Leaving()) {
			continue
		}
		if fix := correction(now, c, r, at); !fix.Empty() {
			m.note(fix)
		}
		if c != nil && usage.Behind(r.Measured, c.Source) && len(unmeasured) < maxRemeasured {
			unmeasured[c] = r.Data.LastRead()
		}
	}
	for c, dataRead := range unmeasured {
		if err := m.remeasure(ctx, c, dataRead); err != nil {
			return false, err
		}
	}
	return len(unmeasured) < maxRemeasured, nil
}

func usageless(c *claim.Claim) usage.Record { return usage.Record{Host: usage.HostOf(c)} }

// correction returns the readings that r lacks at a time. c is nil for a host that does not exist.
func correction(now *state.State, c *claim.Claim, r usage.Record, at usage.Instant) usage.Record {
	fix, end := usage.Record{Host: r.Host}, at+1
	if deleted := c == nil; r.Deleted.Before(end) != deleted {
		fix.Deleted = usage.Read(at, deleted)
	}
	if c != nil {
		if len(r.Labels) == 0 || !slices.Equal(r.Labels.Before(end), c.Labels) {
			fix.Labels = usage.Read(at, c.Labels)
		}
		return fix
	}
	remains, kept := now.RemainsOf(r.Incarnation)
	if erased := !kept || remains.Purged; erased && r.Stored.Before(end) != 0 {
		fix.Stored = usage.Read[int64](at, 0)
	}
	return fix
}

// remeasure reads a host's stored bytes. It takes the size of the data from the newest point, if no holder has given it for that.
func (m *Meter) remeasure(ctx context.Context, c *claim.Claim, dataRead usage.Instant) error {
	at := present()
	point, err := m.histories.History(c.Incarnation).Newest(ctx, c.Source)
	if err != nil && !errors.Is(err, history.ErrDamaged) {
		return err
	}
	if err == nil && point.Time.Sub(dataRead.Time()) > 2*sendEvery {
		m.note(usage.Record{Host: usage.HostOf(c), Data: usage.Read(at-1, point.Bytes())})
	}
	return m.measureStored(ctx, usage.HostOf(c), c.Source)
}
