package meter

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/claim"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
)

const (
	// measureAfter is how long after a change a host's stored bytes are measured. It bounds the listings of a host that keeps writing.
	measureAfter = 5 * time.Minute
	// A node measures every change at once when more than maxChanged wait, which bounds their memory.
	maxChanged       = 1000
	parallelMeasures = 8
)

// change says that a host's objects in the store are not as they were last measured.
type change struct {
	host  usage.Host
	since time.Time
	// saved is a position that the store is known to have.
	saved claim.Position
}

// NoteHost records that a host exists, and its labels.
func (m *Meter) NoteHost(c *claim.Claim) {
	if m != nil {
		m.note(describe(m.cfg.Cluster.State(), c, present()))
	}
}

func describe(now *state.State, c *claim.Claim, at usage.Instant) usage.Record {
	r := usage.Record{Host: usage.HostOf(c), Labels: usage.Read(at, c.Labels)}
	// An account outlives its hosts, so it is the host's own for as long as the host exists.
	if account, found := now.Account(names.AccountOf(c.App)); found && account.CreatedAt.After(c.CreatedAt) && now.Claimed(c.Incarnation) {
		r.AccountCreated = usage.At(account.CreatedAt)
	}
	return r
}

// NoteData records the size of a host's saved files.
func (m *Meter) NoteData(ref state.HostRef, bytes int64) {
	if c := m.find(ref); c != nil {
		m.note(usage.Record{Host: usage.HostOf(c), Data: usage.Read(present(), bytes)})
	}
}

// NoteStoreChange has a host's stored bytes measured soon. saved may be zero.
func (m *Meter) NoteStoreChange(ref state.HostRef, saved claim.Position) {
	if c := m.find(ref); c != nil {
		m.noteChange(change{host: usage.HostOf(c), since: time.Now(), saved: later(saved, c.Source)})
	}
}

// NoteDeleted records the deletion of a host. Its stored bytes count until NoteErased.
func (m *Meter) NoteDeleted(c *claim.Claim) {
	if m != nil {
		r := describe(m.cfg.Cluster.State(), c, present())
		r.Deleted = usage.Read(present(), true)
		m.note(r)
	}
}

// NoteErased records that the store has nothing left of a host.
func (m *Meter) NoteErased(host usage.Host) {
	if m != nil {
		m.note(usage.Record{Host: host, Stored: usage.Read[int64](present(), 0), Deleted: usage.Read(present(), true)})
	}
}

// find returns nil if there is no such host, or no meter.
func (m *Meter) find(ref state.HostRef) *claim.Claim {
	if m == nil {
		return nil
	}
	c, _ := m.cfg.Cluster.State().Find(ref)
	return c
}

func refOf(host usage.Host) state.HostRef {
	return state.HostRef{Name: host.Name, Incarnation: host.Incarnation}
}

func later(a, b claim.Position) claim.Position {
	if usage.Behind(a, b) {
		return b
	}
	return a
}

func (m *Meter) noteChange(c change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier, found := m.changed[c.host.Incarnation]; found {
		c.since, c.saved = earlier.since, later(c.saved, earlier.saved)
	}
	m.changed[c.host.Incarnation] = c
}

func (m *Meter) keepMeasuring(ctx context.Context) {
	for pause(ctx, collectEvery, nil) {
		m.mu.Lock()
		crowded := len(m.changed) > maxChanged
		m.mu.Unlock()
		err := m.measure(ctx, func(c change) bool { return crowded || time.Since(c.since) >= measureAfter })
		m.failed(ctx, stepMeasure, err)
	}
}

// measure reads the stored bytes of the changed hosts that are due. It leaves the rest for later at the first error.
func (m *Meter) measure(ctx context.Context, isDue func(change) bool) error {
	var due []change
	m.mu.Lock()
	for _, c := range m.changed {
		if isDue(c) {
			due = append(due, c)
		}
	}
	m.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMeasures)
	for _, c := range due {
		if ctx.Err() == nil {
			group.Go(func() error { return m.measureChange(ctx, c) })
		}
	}
	return group.Wait()
}

func (m *Meter) measureChange(ctx context.Context, c change) error {
	m.mu.Lock()
	c.saved = later(c.saved, m.changed[c.host.Incarnation].saved)
	delete(m.changed, c.host.Incarnation)
	m.mu.Unlock()
	if now := m.find(refOf(c.host)); now != nil && now.Region != m.cfg.Region {
		return nil // the host's new holder measures it
	}
	err := m.measureStored(ctx, c.host, c.saved)
	if err != nil {
		m.noteChange(c)
	}
	return err
}

func (m *Meter) measureStored(ctx context.Context, host usage.Host, saved claim.Position) error {
	// The reading has the time before the listing, so that an erasure which ends meanwhile overrules it.
	at := present()
	bytes, err := m.histories.History(host.Incarnation).StoredBytes(ctx)
	if err == nil {
		m.note(usage.Record{Host: host, Measured: saved, Stored: usage.Read(at-1, bytes)})
	}
	return err
}
