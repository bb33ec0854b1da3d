package storejobs

import (
	"context"
	"errors"

	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
	"torpor/internal/storage/timelinestore"
)

// purgeVersions removes what a versioned bucket keeps of an erased host.
func (s *Runner) purgeVersions(ctx context.Context, incarnation string) error {
	for _, prefix := range []string{history.Prefix(incarnation), timelinestore.Prefix(incarnation)} {
		if _, err := s.cfg.Store.Purge(ctx, prefix); err != nil {
			return err
		}
	}
	return s.catalog.PurgeRecord(ctx, incarnation)
}

// purgeVersionsIfAllowed is for work that nobody waits for. A lifecycle rule may do the rest.
func (s *Runner) purgeVersionsIfAllowed(ctx context.Context, incarnation string) error {
	err := s.purgeVersions(ctx, incarnation)
	if errors.Is(err, store.ErrVersionsKept) {
		s.cfg.Log.Warn("old versions of a host that has gone stay in the bucket", "incarnation", incarnation, "error", err)
		return nil
	}
	return err
}

// warnOfVersions tells the operator if a versioned bucket keeps the points that expire.
func (s *Runner) warnOfVersions(ctx context.Context) {
	versioned, err := store.KeepsVersions(ctx, s.cfg.Store)
	switch {
	case versioned:
		s.cfg.Log.Warn("the bucket is versioned, so expired data stays in it; " +
			"allow s3:ListBucketVersions and s3:DeleteObjectVersion, or add a lifecycle rule that removes noncurrent versions and expired delete markers")
	case err != nil:
		s.cfg.Log.Warn("cannot tell whether the bucket is versioned; if it is, expired data may stay in it", "error", err)
	}
}
