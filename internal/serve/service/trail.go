package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
	"torpor/internal/machine/disk"
)

const (
	// trailTimeout is how long a call waits for its entry to be committed. Some calls work without a quorum.
	trailTimeout = time.Second
	trailRetry   = time.Second
	// trailBatch bounds the size of one command.
	trailBatch = 256
)

// trail buffers the audit entries that this node has yet to commit. Calls share a command.
type trail struct {
	// file keeps the pending entries through a restart. It exists, and inFile is set, only while commits are late.
	file   string
	inFile atomic.Bool
	log    *slog.Logger

	mu             sync.Mutex
	pending        []state.AuditEntry
	flushes, saves batch.Work[struct{}]
}

// add replaces the call's earlier entry, if that is still pending.
func (t *trail) add(entry state.AuditEntry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.pending, func(e state.AuditEntry) bool { return e.Key == entry.Key }); i >= 0 {
		t.pending[i] = entry
		return
	}
	t.pending = append(t.pending, entry)
	// The cluster, too, keeps only the newest.
	t.pending = t.pending[max(0, len(t.pending)-state.AuditKept):]
}

func (t *trail) all() []state.AuditEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.pending)
}

// drop keeps an entry that has got its result since it was committed.
func (t *trail) drop(committed []state.AuditEntry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = slices.DeleteFunc(t.pending, func(e state.AuditEntry) bool {
		return slices.ContainsFunc(committed, func(c state.AuditEntry) bool { return c.Key == e.Key && c.Result == e.Result })
	})
}

// save brings the file up to date. A failure stops no call, since an operator may need that call to mend the disk.
func (t *trail) save() {
	_, err := t.saves.Next(context.Background(), func() (struct{}, error) { return struct{}{}, t.write() })
	if err != nil {
		t.log.Error("audit entries that await a quorum are not saved, so a restart would lose them", "error", err)
	}
}

func (t *trail) write() error {
	// This comes first, so that whoever changes the entries from now on saves them again.
	t.inFile.Store(true)
	entries := t.all()
	if len(entries) == 0 {
		t.inFile.Store(false)
		return os.RemoveAll(t.file)
	}
	data, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	return disk.WriteFile(t.file, data, 0o600)
}

func (t *trail) updateFile() {
	if t.inFile.Load() {
		t.save()
	}
}

// OpenTrail names the file for the audit entries that await a quorum, and commits those that an earlier run left there.
func (s *Service) OpenTrail(file string, log *slog.Logger) error {
	s.trail.file, s.trail.log = file, log
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, &s.trail.pending)
	}
	if err != nil {
		return fmt.Errorf("read the audit entries in %s: %w; to start without them, move the file away", file, err)
	}
	s.trail.inFile.Store(true)
	s.trail.flushes.Start(s.flushTrail)
	return nil
}

// flushTrail commits the entries that were pending when it began. It gives up only when the node closes.
func (s *Service) flushTrail() (struct{}, error) {
	defer s.trail.updateFile()
	for entries := range slices.Chunk(s.trail.all(), trailBatch) {
		commit := func() (*state.State, error) {
			after, err := s.Cluster.Propose(context.Background(), state.NoteCalls{Entries: entries})
			if err != nil && s.closing.Load() {
				return nil, backoff.Permanent(err)
			}
			return after, err
		}
		_, err := backoff.Retry(context.Background(), commit, backoff.WithBackOff(backoff.NewConstantBackOff(trailRetry)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			return struct{}{}, err
		}
		s.trail.drop(entries)
	}
	return struct{}{}, nil
}

// awaitTrail returns once the pending entries are committed, or else in the file.
func (s *Service) awaitTrail(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, trailTimeout)
	defer cancel()
	// The flush goes on without its caller.
	if _, err := s.trail.flushes.Next(ctx, s.flushTrail); err != nil {
		s.trail.save()
	}
}
