package catalog

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"torpor/internal/storage/build"
)

// markerSuffix follows a pack's key in the key of an empty object, which says that the pack's data once failed to read.
// The failure may have been transient, so a marked pack stays readable until its pieces have other copies.
const markerSuffix = "-damaged"

var packOrMarker = regexp.MustCompile(`^[a-z0-9]+-[0-9]{1,7}(` + markerSuffix + `)?$`)

// markDamaged writes a pack's marker, and returns the damage. Another region's store takes no marker.
func (c *Catalog) markDamaged(ctx context.Context, p *pack, problem string) error {
	return errors.Join(damagedBuild(p.key, problem), c.store.Put(ctx, p.key+markerSuffix, nil))
}

// isSound reports whether a piece is in a pack with no marker.
func (x *packIndex) isSound(part piece) bool {
	p := x.where[part]
	return p != nil && !x.marked[p.key]
}

// hasSound reports whether all of a content is in packs with no marker.
func (x *packIndex) hasSound(content build.Content) bool {
	return !slices.ContainsFunc(piecesOf(content), func(part piece) bool { return !x.isSound(part) })
}

// NeedsRepair reports whether the store has a build's manifest, but has one of its contents only in a marked pack, or not at all.
func (c *Catalog) NeedsRepair(ctx context.Context, id string) (bool, error) {
	a, whole, err := c.findBuild(ctx, id)
	if err != nil || whole.Format != FilesFormat {
		return false, err
	}
	contents, err := c.contentsOf(ctx, a)
	if err != nil {
		return false, err
	}
	x, err := c.index(ctx, a.scope)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(contents, func(content build.Content) bool { return !x.hasSound(content) }), nil
}
