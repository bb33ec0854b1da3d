package hostdata

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/wait"
	"torpor/internal/storage/history"
)

const (
	// spareGrace is how long a spare copy that nothing wants is kept, so that the next try of a wake goes on with it.
	spareGrace = 5 * time.Minute
	// aheadPasses bounds the passes of a copy ahead of a move, and aheadEnough is a pass after which little can be left.
	aheadPasses = 4
	aheadEnough = 500 * time.Millisecond
)

// spare is a copy of a host's data on which nothing runs: a standby, a copy ahead of a move, or a
// fetch that is not complete. It is only a cache. A wake brings it to the store's point and checks it, and then takes it over.
type spare struct {
	// turn is full while the rest is in use.
	turn chan struct{}
	dir  string
	// copy is nil until a pass needs it. region is the one whose store it reads.
	copy   *history.Copy
	region string

	// The manager's mu guards the rest.
	used time.Time
	// at is the point of the last complete pass, and bytes its size.
	at    claim.Position
	bytes int64
	// interrupt ends the pass of a standby that is under way.
	interrupt context.CancelFunc
}

// withSpare gives use the host's spare copy, which it makes if there is none.
func (m *Manager) withSpare(ctx context.Context, incarnation string, use func(*spare) error) error {
	for {
		m.mu.Lock()
		s := m.spares[incarnation]
		if s == nil {
			s = &spare{turn: make(chan struct{}, 1), dir: filepath.Join(m.cfg.Spares, incarnation)}
			m.spares[incarnation] = s
		}
		s.used = time.Now()
		m.mu.Unlock()
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		m.mu.Lock()
		current := m.spares[incarnation] == s
		m.mu.Unlock()
		if !current {
			<-s.turn
			continue
		}
		err := use(s)
		m.mu.Lock()
		s.used = time.Now()
		m.mu.Unlock()
		<-s.turn
		return err
	}
}

// bring makes a spare copy equal to the newest point at or after floor, and returns that. The caller has its turn.
func (m *Manager) bring(ctx context.Context, s *spare, c *claim.Claim, floor claim.Position, how fetching) (*history.Point, error) {
	if s.copy == nil || s.region != c.Region {
		repository := m.repository
		if c.Region != m.cfg.Region {
			repository = repository.In(m.cfg.RemoteStore(c.Region))
		}
		s.copy, s.region = repository.History(c.Incarnation).Copy(s.dir), c.Region
		s.copy.Owner = m.cfg.Owner(c.Serial)
	}
	point, err := s.copy.Newest(ctx, floor)
	if err != nil {
		return nil, err
	}
	if how.ahead && !point.Shareable() {
		// A point in format 1 is fetched whole each time, so a copy of it saves nothing.
		return point, nil
	}
	if how.spareDisk && m.freeBytes()-max(point.Bytes()-m.spareBytes(s), 0) < m.cfg.Limits.FreeBytes {
		return nil, errNoRoom
	}
	if err := m.inodesToFetch(ctx, c.Name, s.dir, point.Files(), how.spareDisk); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	s.copy.Seeds = m.seeds(c.Incarnation)
	ctx, progress, done := m.withinReserve(ctx, c.Name, how.progress)
	defer done()
	fetched, err := s.copy.Bring(ctx, point, progress)
	m.metrics.fetched.Add(float64(fetched))
	if refusal, refused := errors.AsType[lifecycle.Failure](context.Cause(ctx)); refused && err != nil {
		// Evicting sleepers may make room for the next try.
		wait.Signal(m.attention)
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.at, s.bytes = point.Position, point.Bytes()
	return point, nil
}

// fetching is how a spare copy is brought to a point.
type fetching struct {
	// spareDisk refuses a point that would leave less than the free space that the node keeps.
	spareDisk bool
	// ahead skips a point that a later pass could not build on.
	ahead    bool
	progress func(done, total int64)
}

var errNoRoom = errors.New("the copy would leave less than --min-free-disk, or too few inodes")

func (m *Manager) spareBytes(s *spare) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.bytes
}

// touchSpare notes that a host's copy is still wanted, if there is one.
func (m *Manager) touchSpare(incarnation string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.spares[incarnation]; s != nil {
		s.used = time.Now()
	}
}

// CopyAhead fetches a host that is about to come here while its holder still serves, so
// that only the rest is fetched while requests wait. A failure only makes that rest larger.
func (m *Manager) CopyAhead(ctx context.Context, c *claim.Claim) error {
	if c.Source.Epoch == 0 {
		return nil
	}
	err := m.withSpare(ctx, c.Incarnation, func(s *spare) error {
		for range aheadPasses {
			began := time.Now()
			now, err := m.cfg.Cluster.State().Find(state.RefOf(c))
			if err == nil {
				_, err = m.bring(ctx, s, now, now.Source, fetching{ahead: true})
			}
			if errors.Is(err, history.ErrDamaged) {
				// The holder's compaction may have replaced an object. The next pass loads the point again.
				continue
			}
			if err != nil || time.Since(began) < aheadEnough {
				return err
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		m.cfg.Log.Warn("could not copy a host ahead of its move", "host", c.Name, "error", err)
	}
	return ctx.Err()
}

// removeSpare ends a standby's pass, and removes the copy.
func (m *Manager) removeSpare(ctx context.Context, incarnation string) error {
	m.mu.Lock()
	s := m.spares[incarnation]
	if s != nil && s.interrupt != nil {
		s.interrupt()
	}
	m.mu.Unlock()
	if s == nil {
		return nil
	}
	return m.withSpare(ctx, incarnation, func(s *spare) error { return m.endSpare(s, incarnation) })
}

// endSpare removes a copy whose turn the caller has.
func (m *Manager) endSpare(s *spare, incarnation string) error {
	s.copy = nil
	if err := disk.RemoveAll(s.dir); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.spares, incarnation)
	return nil
}

// findSpares takes up the copies that an earlier process left. Nothing is known of their content.
func (m *Manager) findSpares() error {
	entries, err := os.ReadDir(m.cfg.Spares)
	for _, entry := range entries {
		m.spares[entry.Name()] = &spare{turn: make(chan struct{}, 1), dir: filepath.Join(m.cfg.Spares, entry.Name()), used: time.Now()}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeSpares removes the copies that are not in use and that selected picks, which it is given largest first.
func (m *Manager) removeSpares(ctx context.Context, selected func(incarnation string, idle time.Duration) bool) {
	m.mu.Lock()
	order := slices.SortedFunc(maps.Keys(m.spares), func(a, b string) int { return cmp.Compare(m.spares[b].bytes, m.spares[a].bytes) })
	m.mu.Unlock()
	for _, incarnation := range order {
		m.mu.Lock()
		s := m.spares[incarnation]
		removable := s != nil && (len(s.turn) == 0 || s.interrupt != nil)
		var idle time.Duration
		if removable {
			idle = time.Since(s.used)
		}
		m.mu.Unlock()
		if !removable || !selected(incarnation, idle) {
			continue
		}
		if err := m.removeSpare(ctx, incarnation); err != nil && ctx.Err() == nil {
			m.cfg.Log.Warn("could not remove a spare copy", "folder", s.dir, "error", err)
		}
	}
}
