package history

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/messages/stored"
)

// Meta is what travels with the data, and is restored with it.
type Meta struct {
	// Build is the content id of the last build that was started on this data.
	Build string
	// Migrated lists the builds whose migrate hook has passed on this data.
	Migrated []string
	// Trial names the last trial of a build that may have changed this data.
	Trial string
	// Rewrites counts the migrations that have changed this data.
	Rewrites uint64
	// Since and Undo are as in claim.Writer.
	Since uint64
	Undo  claim.Position
}

// Writer returns what the data says of the build that has last had it.
func (m Meta) Writer() claim.Writer {
	return claim.Writer{Content: m.Build, Trial: m.Trial, Since: m.Since, Undo: m.Undo}
}

// StoredMeta returns the stored form of m.
func StoredMeta(m Meta) *stored.Meta {
	return &stored.Meta{
		Build: m.Build, Migrated: m.Migrated, Trial: m.Trial, Rewrites: m.Rewrites,
		Since: m.Since, UndoEpoch: m.Undo.Epoch, UndoRound: m.Undo.Round,
	}
}

// ReadMeta is the reverse of StoredMeta.
func ReadMeta(in *stored.Meta) Meta {
	return Meta{
		Build: in.GetBuild(), Migrated: in.GetMigrated(), Trial: in.GetTrial(), Rewrites: in.GetRewrites(),
		Since: in.GetSince(), Undo: claim.Position{Epoch: in.GetUndoEpoch(), Round: in.GetUndoRound()},
	}
}

// NewestMeta returns the Meta of an epoch's newest point. It reads only the last object of that point's chain.
func (h *History) NewestMeta(ctx context.Context, epoch uint64) (Meta, error) {
	s, err := h.surveyNewest(ctx, epoch)
	if err != nil {
		return Meta{}, err
	}
	chain, err := s.chain(s.newest())
	if err != nil {
		return Meta{}, err
	}
	x, err := h.readIndex(ctx, chain[len(chain)-1])
	if err != nil {
		return Meta{}, err
	}
	return x.meta, nil
}
