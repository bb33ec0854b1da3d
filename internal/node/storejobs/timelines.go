package storejobs

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/timeline"
	"torpor/internal/storage/timelinestore"
)

// StoredTimeline returns the events that this node's region has of a host, oldest first.
func (s *Runner) StoredTimeline(ctx context.Context, c *claim.Claim) ([]timeline.Event, error) {
	return timelinestore.Read(ctx, s.cfg.Store, s.cfg.Key, c.Incarnation)
}

// eraseHost deletes an incarnation's data and its timeline.
func (s *Runner) eraseHost(ctx context.Context, incarnation string) error {
	if err := s.cfg.Repository.History(incarnation).Erase(ctx, s.guard); err != nil {
		return err
	}
	return timelinestore.Erase(ctx, s.cfg.Store, incarnation)
}
