//go:build bench

package bench

import (
	"net/http"
	"sync/atomic"
	"time"

	"torpor/internal/verify/rig"
)

const moveWriters = 4

// timeMove returns the slowest request during a move. The target is a new worker, so it has no copy to start from.
func (s *subject) timeMove() (longest time.Duration) {
	target := s.joinWorker()
	flushDisks()
	var moved atomic.Bool
	var written atomic.Int64
	var failure atomic.Pointer[rig.Reply]
	var writers []func() time.Duration
	for range moveWriters {
		writers = append(writers, rig.Background(func() (longest time.Duration) {
			// Each writer's last request begins after the move, so the new holder answers it.
			for last := false; !last && failure.Load() == nil; {
				last = moved.Load()
				began := time.Now()
				reply := s.edge.Post(travelling, "/rows", "")
				longest = max(longest, time.Since(began))
				written.Add(1)
				if reply.Err != nil || reply.Status != http.StatusOK {
					failure.Store(&reply)
				}
			}
			return longest
		}))
	}
	move := s.edge.Try("host", "move", travelling, "--node", target.Name)
	moved.Store(true)
	for _, wait := range writers {
		longest = max(longest, wait())
	}
	move.Exits(s.t, 0)
	reply := failure.Load()
	if reply != nil {
		s.t.Fatalf("a request failed during a move of %s: %v", s.name, reply)
	}
	s.rows += int(written.Load())
	rig.Equal(s.t, "rows", countRows(s.t, s.edge), s.rows)
	rig.Equal(s.t, "the holder", s.edge.Host(travelling).Node, target.Name)
	s.notePeaks()
	s.holder.Shutdown()
	s.holder = target
	return longest
}
