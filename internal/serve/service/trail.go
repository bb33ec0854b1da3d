package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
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
	mu      sync.Mutex
	pending []state.AuditEntry
	flushes batch.Work[struct{}]
}

func (t *trail) add(entry state.AuditEntry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A long time without a quorum fills the buffer. The node's log still has the calls that are dropped.
	if len(t.pending) < state.AuditKept {
		t.pending = append(t.pending, entry)
	}
}

func (t *trail) oldest(limit int) []state.AuditEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.pending[:min(len(t.pending), limit)])
}

func (t *trail) drop(count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = slices.Delete(t.pending, 0, count)
}

// flushTrail commits the entries that were pending when it began. It gives up only when the node closes.
func (s *Service) flushTrail() (struct{}, error) {
	for entries := range slices.Chunk(s.trail.oldest(state.AuditKept), trailBatch) {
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
		s.trail.drop(len(entries))
	}
	return struct{}{}, nil
}

func (s *Service) awaitTrail(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, trailTimeout)
	defer cancel()
	_, _ = s.trail.flushes.Next(ctx, s.flushTrail) // the flush goes on without its caller
}
