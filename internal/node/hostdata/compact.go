package hostdata

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

const (
	// A history is compacted after this many rounds while its host is awake, and
	// after stopRounds at a stop, so that hosts which wake briefly get their turn.
	awakeRounds = 500
	stopRounds  = 32
	// compactAge is how long a few rounds may wait for compaction.
	compactAge = time.Hour
)

// lastCompaction is the record on disk of a history's last compaction.
type lastCompaction struct {
	Base claim.Position `json:"base"`
	At   time.Time      `json:"at"`
	Next time.Time      `json:"next,omitzero"`
	// Seen is the host's position when the compaction began. Base differs from it in format 1, or if the store was ahead.
	Seen claim.Position `json:"seen,omitzero"`
}

type compactJob struct {
	cancel context.CancelFunc
	done   chan struct{}
	again  bool
}

func (m *Manager) lastCompaction(c *claim.Claim) lastCompaction {
	last := lastCompaction{Base: claim.Position{Epoch: 1, Round: 1}, At: c.CreatedAt}
	if text, err := os.ReadFile(m.dir(state.RefOf(c)).LastCompaction()); err == nil {
		_ = json.Unmarshal(text, &last) // a damaged note only costs a compaction
	}
	return last
}

// compactIfDue decides from the disk alone, so that a wake that wrote nothing calls no store.
func (m *Manager) compactIfDue(ref state.HostRef, rounds uint64) {
	c, err := m.cfg.Cluster.State().Find(ref)
	if err != nil || c.Source.Epoch == 0 {
		return
	}
	last := m.lastCompaction(c)
	saved, now := m.Saved(c), m.cfg.SureTime()
	age := min(compactAge, m.cfg.Cluster.State().Retention(c))
	switch {
	case saved.Epoch != last.Base.Epoch, saved.Round >= last.Base.Round+rounds:
	case saved.Round > last.Base.Round && now.Sub(last.At) > age:
	case !last.Next.IsZero() && now.After(last.Next):
	default:
		return
	}
	m.compact(ref)
}

// compact compacts a host's history and lets its old points expire, in the
// background. It needs nothing from the host, which may wake or sleep meanwhile.
func (m *Manager) compact(ref state.HostRef) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if job, running := m.compactions[ref.Incarnation]; running {
		job.again = true
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	job := &compactJob{cancel: cancel, done: make(chan struct{}), again: true}
	started := m.background(func() {
		defer close(job.done)
		defer cancel()
		for m.compactAgain(ref, job) {
			if err := m.compactOnce(ctx, ref); err != nil && ctx.Err() == nil {
				m.metrics.compactFailures.Inc()
				m.cfg.Log.Warn("could not compact a host's history", "host", ref.Name, "error", err)
			}
		}
	})
	if started {
		m.compactions[ref.Incarnation] = job
	}
}

func (m *Manager) compactAgain(ref state.HostRef, job *compactJob) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	again := job.again
	job.again = false
	if !again {
		delete(m.compactions, ref.Incarnation)
	}
	return again
}

func (m *Manager) compactOnce(ctx context.Context, ref state.HostRef) error {
	select {
	case m.compactSlots <- struct{}{}:
		defer func() { <-m.compactSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	now := m.cfg.Cluster.State()
	c, err := now.Find(ref)
	if err != nil || c.Leaving() || c.Holder != m.self() {
		m.scheduleExpiry(ref, time.Time{})
		return nil
	}
	keep := c.Kept(m.cfg.SureTime(), now.Retention(c))
	guard := func(ctx context.Context) error {
		later, err := m.cfg.Cluster.State().Find(ref)
		if err != nil || !trust.MayDelete(*c, *later, m.self(), keep) {
			return errPostponed
		}
		return m.guard(ctx)
	}
	seen := m.Saved(c)
	policy := history.Policy{Source: c.Source.Epoch, Retention: now.Retention(c), Now: m.cfg.SureTime(), Keep: keep, Guard: guard}
	result, err := m.repository.History(ref.Incarnation).Tidy(ctx, policy)
	m.cfg.Meter.NoteStoreChange(ref, seen)
	if errors.Is(err, errPostponed) {
		return nil
	}
	if errors.Is(err, history.ErrDamaged) && result.Base == 0 {
		m.noteDamage(ref, damage{epoch: policy.Source, err: err})
	}
	// Damage to an earlier epoch leaves the result good, and need not be met at every stop.
	if err != nil && (result.Base == 0 || !errors.Is(err, history.ErrDamaged)) {
		return err
	}
	text, failure := json.Marshal(lastCompaction{Base: claim.Position{Epoch: c.Source.Epoch, Round: result.Base}, At: policy.Now, Next: result.Next, Seen: seen})
	if failure == nil {
		// A host that came here asleep has no folder yet.
		failure = errors.Join(disk.MkdirAll(string(m.dir(ref)), 0o700), disk.WriteFile(m.dir(ref).LastCompaction(), text, 0o600))
	}
	if later, gone := m.cfg.Cluster.State().Find(ref); gone == nil && failure == nil {
		m.scheduleExpiry(ref, m.nextExpiry(later))
	}
	return errors.Join(err, failure)
}

var errPostponed = errors.New("the host is being restored, or has left")

// forget ends the background work on a host.
func (m *Manager) forget(ref state.HostRef) {
	m.mu.Lock()
	m.sleepers.remove(ref)
	delete(m.damaged, ref)
	delete(m.expiries, ref.Incarnation)
	m.mu.Unlock()
	m.EndCompaction(ref)
}

// EndCompaction cancels a host's compaction, if one runs, and waits for its end.
func (m *Manager) EndCompaction(ref state.HostRef) {
	m.mu.Lock()
	job := m.compactions[ref.Incarnation]
	m.mu.Unlock()
	if job != nil {
		job.cancel()
		<-job.done
	}
}

// Expire removes the folders set aside that have outlived their retention or whose host is purged, and compacts the histories of hosts that are awake.
func (m *Manager) Expire() error {
	for _, d := range m.opened() {
		m.compactIfDue(d.ref, awakeRounds)
	}
	now, cluster := m.cfg.SureTime(), m.cfg.Cluster.State()
	return m.removeAside(func(incarnation string, until time.Time) bool {
		remains, _ := cluster.RemainsOf(incarnation)
		return remains.Purged || now.After(until)
	})
}
