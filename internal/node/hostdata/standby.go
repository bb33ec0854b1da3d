package hostdata

import (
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
	// trailEvery spaces the passes of a standby, each of which costs two listings. A failed one is repeated after trailRetry.
	trailEvery, trailRetry = 15 * time.Second, time.Minute
	// maxTrailing bounds the standbys that a node brings up to date at once.
	maxTrailing = 2
)

// standby is a host whose claim names a standby, on its holder or on that node.
type standby struct {
	ref state.HostRef
	// next is the earliest time of the next pass, and busy is set during one.
	next time.Time
	busy bool
	// hurried is set once a pass has begun since the holder went down.
	hurried bool
}

// noticeStandby runs under mu.
func (m *Manager) noticeStandby(c *claim.Claim, self string) {
	if c.Standby != "" && (c.Standby == self || c.Holder.Node == self) && m.standbys[c.Incarnation] == nil {
		m.standbys[c.Incarnation] = &standby{ref: state.RefOf(c)}
	}
}

// tendStandbys asks for the standbys of this node's hosts, and keeps its copies of other nodes' hosts.
func (m *Manager) tendStandbys(ctx context.Context) {
	now, self := m.cfg.Cluster.State(), m.self().Node
	m.mu.Lock()
	hosts := map[string]state.HostRef{}
	for incarnation, s := range m.standbys {
		if c, err := now.Find(s.ref); err == nil && c.Standby != "" && (c.Standby == self || c.Holder.Node == self) {
			hosts[incarnation] = s.ref
		} else if !s.busy {
			delete(m.standbys, incarnation)
		}
	}
	maps.Copy(hosts, m.stopped)
	clear(m.stopped)
	for incarnation, d := range m.open {
		hosts[incarnation] = d.ref
	}
	m.mu.Unlock()

	kept := map[string]bool{}
	for incarnation, ref := range hosts {
		switch c, err := now.Find(ref); {
		case err != nil || c.Leaving():
		case c.Holder.Node == self:
			m.askForStandby(ctx, now, c)
		case c.Standby == self && c.Region == m.cfg.Region:
			kept[incarnation] = true
			m.trail(now, c)
		}
	}
	m.removeSpares(ctx, func(incarnation string, idle time.Duration) bool {
		remains, _ := now.RemainsOf(incarnation)
		return remains.Deleted || !kept[incarnation] && idle > spareGrace
	})
}

func (m *Manager) askForStandby(ctx context.Context, now *state.State, c *claim.Claim) {
	holder, _ := now.Node(c.Holder.Node)
	if c.Transition != nil || holder.Draining || holder.Leaving {
		// The host is about to need whatever standby it has.
		return
	}
	wanted := m.wantsStandby(now, c)
	chosen, _ := now.ChooseStandby(c)
	if !wanted && c.Standby == "" || wanted && (chosen.Name == c.Standby || chosen.Name == "") {
		return
	}
	// A cluster with an older member refuses this, and then has no standbys.
	if _, err := m.propose(ctx, state.SetStandby{Host: state.RefOf(c), Wanted: wanted}); err != nil {
		m.cfg.Log.Debug("could not change a host's standby", "host", c.Name, "error", err)
	}
}

func (m *Manager) wantsStandby(now *state.State, c *claim.Claim) bool {
	build, built := now.Installed(c)
	switch {
	case !built || c.Source.Epoch == 0 || build.Config.Data.Standby == config.StandbyNever:
		return false
	case build.Config.Data.Standby == config.StandbyAlways:
		return true
	}
	m.mu.Lock()
	d, asleep := m.open[c.Incarnation], m.sleepers.all[c.Incarnation]
	m.mu.Unlock()
	if d != nil && d.Replica() != nil {
		return d.Replica().Bytes() > standbySize
	}
	if asleep.used == 0 {
		// The size of a host with no local copy is not known, so only its age can take a standby away.
		used := m.dir(state.RefOf(c)).LastUsed()
		return c.Standby != "" && (d != nil || time.Since(used) < standbyAge)
	}
	return asleep.bytes > standbySize && time.Since(time.UnixMicro(asleep.used)) < standbyAge
}

// trail begins a pass of a standby if one is due. When the holder goes down one is
// due at once, so that the copy is current by the time that the holder is fenced.
func (m *Manager) trail(now *state.State, c *claim.Claim) {
	holder, _ := now.Node(c.Holder.Node)
	urgent := !now.IsUp(holder) || holder.Leaving
	m.mu.Lock()
	defer m.mu.Unlock()
	s, copied := m.standbys[c.Incarnation], m.spares[c.Incarnation]
	if s == nil || s.busy || m.trailing >= maxTrailing {
		return
	}
	behind := copied == nil || copied.at.Epoch != c.Source.Epoch || copied.at.Round < c.Source.Round
	if due := behind && time.Now().After(s.next) || urgent && !s.hurried; !due {
		s.hurried = s.hurried && urgent
		return
	}
	s.busy, s.hurried = true, urgent
	m.trailing++
	m.background(func() {
		pause := trailEvery
		if err := m.trailOnce(c); err != nil && !errors.Is(err, context.Canceled) {
			pause = trailRetry
			m.cfg.Log.Warn("could not bring a standby up to date", "host", c.Name, "error", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		s.busy, s.next = false, time.Now().Add(pause)
		m.trailing--
	})
}

func (m *Manager) trailOnce(c *claim.Claim) error {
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
		if now, err := m.cfg.Cluster.State().Find(state.RefOf(c)); err != nil || now.Leaving() || now.Holder.Node == m.self().Node {
			return nil
		}
		_, err := m.bring(ctx, s, c, c.Source, fetching{spareDisk: true})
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
