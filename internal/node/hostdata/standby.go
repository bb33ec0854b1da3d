package hostdata

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/state"
)

const (
	// By default a host has a standby if it is larger than standbySize, and was used within standbyAge.
	standbySize = 64 << 20
	standbyAge  = 24 * time.Hour
	// updateEvery spaces the passes of a standby, each of which costs two listings.
	updateEvery = 15 * time.Second
	// A failed pass is repeated after a pause that doubles between these. The first is short,
	// since a pass also fails when the holder's compaction replaces an object under it.
	firstUpdateRetry, lastUpdateRetry = time.Second, time.Minute
	// maxUpdating bounds the standbys that a node brings up to date at once.
	maxUpdating = 2
)

// standby is a host whose claim names a standby, on its holder or on that node.
type standby struct {
	ref state.HostRef
	// next is the earliest time of the next pass, and busy is set during one.
	next time.Time
	busy bool
	// retry is the pause that followed the last pass, if that pass failed.
	retry time.Duration
	// hurried is set once a pass has begun since the holder went down.
	hurried bool
}

// tends reports whether this node has a part in a host's standby, or has been given the host
// that it had a copy of. It runs under mu.
func (m *Manager) tends(c *claim.Claim, self string) bool {
	if c.Holder.Node == self {
		return c.Standby != "" || m.spares[c.Incarnation] != nil
	}
	return c.Standby == self
}

// noticeStandby runs under mu.
func (m *Manager) noticeStandby(c *claim.Claim, self string) {
	if m.tends(c, self) && m.standbys[c.Incarnation] == nil {
		m.standbys[c.Incarnation] = &standby{ref: state.RefOf(c)}
	}
}

// tendStandbys keeps this node's copies of other nodes' hosts, and asks for the standbys of its own.
func (m *Manager) tendStandbys(ctx context.Context) {
	now, self := m.cfg.Cluster.State(), m.self().Node
	var own []*claim.Claim
	grace, standbyHere := map[string]time.Duration{}, map[string]bool{}
	for incarnation, ref := range m.standbyCandidates(self) {
		switch c, err := now.Find(ref); {
		case err != nil || c.Leaving():
		case c.Holder.Node == self:
			own = append(own, c)
			if _, used, _ := m.localCopy(c); used.IsZero() {
				// The host has come here asleep, and its next wake starts from the copy.
				grace[incarnation] = standbyAge
			}
		case c.Standby == self && c.Region == m.cfg.Region:
			standbyHere[incarnation] = true
			m.touchSpare(incarnation)
			m.updateIfDue(now, c)
		}
	}
	m.removeSpares(ctx, func(incarnation string, idle time.Duration) bool {
		remains, _ := now.RemainsOf(incarnation)
		// Relieve comes seldom, and skips a copy whose pass is just beginning or ending.
		yields := standbyHere[incarnation] && m.shortOfSpace()
		return remains.Deleted || yields || idle > max(grace[incarnation], spareGrace)
	})
	// Proposals come last, since each waits while there is no leader.
	for _, c := range own {
		if err := m.askForStandby(ctx, now, c); err != nil {
			// A cluster with an older member refuses them all, and then has no standbys.
			m.cfg.Log.Debug("could not change a host's standby", "host", c.Name, "error", err)
			return
		}
	}
}

// standbyCandidates returns, by incarnation, the hosts that have a standby or may have come to need one.
func (m *Manager) standbyCandidates(self string) map[string]state.HostRef {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The state is read under mu: an older one could drop a standby that has just been noticed.
	now := m.cfg.Cluster.State()
	hosts := maps.Clone(m.stopped)
	clear(m.stopped)
	for incarnation, s := range m.standbys {
		c, err := now.Find(s.ref)
		if err == nil && m.tends(c, self) {
			hosts[incarnation] = s.ref
		} else if !s.busy {
			delete(m.standbys, incarnation)
		}
	}
	for incarnation, d := range m.open {
		hosts[incarnation] = d.ref
	}
	return hosts
}

func (m *Manager) askForStandby(ctx context.Context, now *state.State, c *claim.Claim) error {
	holder, _ := now.Node(c.Holder.Node)
	if c.Transition != nil || holder.Draining || holder.Leaving {
		// The host is about to need whatever standby it has.
		return nil
	}
	wanted, unchanged := m.wantsStandby(now, c), c.Standby == ""
	if wanted {
		chosen, found := now.ChooseStandby(c)
		unchanged = !found || chosen.Name == c.Standby
	}
	if unchanged {
		return nil
	}
	_, err := m.propose(ctx, state.SetStandby{Host: state.RefOf(c), Wanted: wanted})
	return err
}

// localCopy returns the size of a host's local copy and when it was last used, or zeros if there is none.
// open reports whether the host's data is in use, as it is all through a wake from the store.
func (m *Manager) localCopy(c *claim.Claim) (bytes int64, used time.Time, open bool) {
	m.mu.Lock()
	d, asleep := m.open[c.Incarnation], m.sleepers.all[c.Incarnation]
	m.mu.Unlock()
	if d != nil {
		if attached := d.Replica(); attached != nil {
			return attached.Bytes(), time.Now(), true
		}
	}
	if asleep.used != 0 {
		used = time.UnixMicro(asleep.used)
	}
	return asleep.bytes, used, d != nil
}

func (m *Manager) wantsStandby(now *state.State, c *claim.Claim) bool {
	build, built := now.Installed(c)
	switch {
	case !built || c.Source.Epoch == 0 || build.Config.Data.Standby == config.StandbyNever:
		return false
	case build.Config.Data.Standby == config.StandbyAlways:
		return true
	}
	bytes, used, open := m.localCopy(c)
	if used.IsZero() {
		// The size of a host with no local copy is not known, so only its age can take a standby away.
		return c.Standby != "" && (open || time.Since(m.dir(state.RefOf(c)).LastUsed()) < standbyAge)
	}
	return bytes > standbySize && time.Since(used) < standbyAge
}

// updateIfDue begins a pass of a standby if one is due. When the holder goes down one is
// due at once, so that the copy is current by the time that the holder is fenced.
func (m *Manager) updateIfDue(now *state.State, c *claim.Claim) {
	holder, _ := now.Node(c.Holder.Node)
	urgent := !now.IsUp(holder) || holder.Leaving
	m.mu.Lock()
	defer m.mu.Unlock()
	s, copied := m.standbys[c.Incarnation], m.spares[c.Incarnation]
	if s == nil || s.busy || m.trailing >= maxUpdating {
		return
	}
	behind := copied == nil || copied.at.Epoch != c.Source.Epoch || copied.at.Round < c.Source.Round
	due := behind && time.Now().After(s.next) || urgent && !s.hurried
	if !due {
		s.hurried = s.hurried && urgent
		return
	}
	s.busy, s.hurried = true, urgent
	m.trailing++
	m.background(func() {
		err := m.updateStandby(c)
		m.metrics.countPass(err)
		failed := err != nil && !errors.Is(err, context.Canceled)
		if failed {
			m.cfg.Log.Warn("could not bring a standby up to date", "host", c.Name, "error", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		s.endPass(failed)
		m.trailing--
	})
}

// endPass sets the time of the next pass. It runs under mu.
func (s *standby) endPass(failed bool) {
	if failed {
		s.retry = min(max(2*s.retry, firstUpdateRetry), lastUpdateRetry)
	} else {
		s.retry = 0
	}
	s.busy, s.next = false, time.Now().Add(cmp.Or(s.retry, updateEvery))
}

func (m *Manager) updateStandby(c *claim.Claim) error {
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	return m.withSpare(ctx, c.Incarnation, func(s *spare) error {
		setInterrupt := func(to context.CancelFunc) {
			m.mu.Lock()
			defer m.mu.Unlock()
			s.interrupt = to
		}
		setInterrupt(cancel)
		defer setInterrupt(nil)
		// The host may have come here, or gone for good, while this pass waited for its turn.
		now, err := m.cfg.Cluster.State().Find(state.RefOf(c))
		if err != nil || now.Leaving() || now.Holder.Node == m.self().Node {
			return nil
		}
		_, err = m.bring(ctx, s, now, now.Source, fetching{spareDisk: true})
		return err
	})
}

// countSpares returns how many complete spare copies the node has, and their size.
func (m *Manager) countSpares() (count int, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.spares {
		if s.at.Epoch > 0 {
			count++
			bytes += s.bytes
		}
	}
	return count, bytes
}
