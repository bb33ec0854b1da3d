package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
)

// errUploading says that an app's packs cannot be collected now.
var errUploading = fault.New(fault.Conflict, "another upload of the app is under way, or was cut short within the last hour; "+
	"the build's files leave the store after it, so try again then")

// errNewDamage says that a collection has marked a pack, which a second one may be able to replace.
var errNewDamage = errors.New("a pack was found damaged")

// EraseBuild removes every upload of an app's build, and then each content that the app's other builds lack.
// An upload in PlainFormat does not name its app, so it goes only with alsoPlain.
// Unused contents count as found, since they are all that an interrupted erasure leaves.
func (c *Catalog) EraseBuild(ctx context.Context, app, id string, alsoPlain bool) (found bool, err error) {
	folder, err := buildFolder(id)
	if err != nil {
		return found, err
	}
	all, err := c.attempts(ctx, folder)
	if err != nil {
		return found, err
	}
	scope := scopeOf(app)
	for _, a := range all {
		if a.scope != scope && (a.scope != "" || !alsoPlain) {
			continue
		}
		found = true
		if err := c.removeAttempt(ctx, a.folder, a.parts); err != nil {
			return found, err
		}
	}
	removed, err := c.collect(ctx, scope)
	found = found || removed
	if err != nil {
		return found, err
	}
	for _, prefix := range []string{folder, packFolder(scope)} {
		if _, err := c.store.Purge(ctx, prefix); err != nil {
			return found, err
		}
	}
	return found, nil
}

// collectAll collects the packs of each app whose builds or packs have changed since this Catalog last did.
func (c *Catalog) collectAll(ctx context.Context) error {
	scopes, err := c.store.Folders(ctx, ContentsPrefix)
	if err != nil || len(scopes) == 0 {
		return err
	}
	byScope, err := c.attemptsByScope(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, scope := range scopes {
		packs, err := c.names(ctx, packFolder(scope), packOrMarker)
		if err != nil {
			return err
		}
		found := sha256.Sum256([]byte(signature(byScope[scope]) + strings.Join(packs, " ")))
		if last, _ := c.collected.Load(scope); last == found {
			continue
		}
		switch _, err := c.collect(ctx, scope); {
		case err == nil:
			c.collected.Store(scope, found)
		case !errors.Is(err, errUploading):
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// collect rewrites each pack of a scope that has a content which no build has, without that content, and each marked pack
// that it can. It reports whether it removed such a content.
//
// It may run beside uploads, and beside itself on other nodes. It lists the packs before the builds, so it knows
// of the upload that wrote each pack. It copies what is in use from every pack that it deletes, and never relies
// on another pack's copy, which a slower collection may be about to delete.
func (c *Catalog) collect(ctx context.Context, scope string) (removed bool, err error) {
	for range tries {
		removedNow, err := c.collectOnce(ctx, scope)
		removed = removed || removedNow
		if !errors.Is(err, store.ErrNotFound) && !errors.Is(err, errSwept) && !errors.Is(err, errNewDamage) {
			return removed, err
		}
	}
	return removed, errSwept
}

func (c *Catalog) collectOnce(ctx context.Context, scope string) (removed bool, err error) {
	x, err := c.index(ctx, scope)
	if err != nil {
		return false, err
	}
	inUse, err := c.contentsInUse(ctx, scope)
	if err != nil {
		return false, err
	}
	stale := x.stale(inUse)
	packs := c.newPacker(ctx, scope)
	copied, damaged, err := c.repack(ctx, packs, stale, inUse)
	if err := packs.finish(err); err != nil {
		return false, err
	}
	var keys []string
	for _, p := range stale {
		if slices.ContainsFunc(p.pieces, func(part piece) bool { return inUse[part.content] && !copied[part] }) {
			continue
		}
		keys = append(keys, p.key)
		removed = removed || p.hasUnused(inUse)
	}
	if err := c.removePacks(ctx, x, keys); err != nil {
		return false, err
	}
	if slices.ContainsFunc(damaged, func(p *pack) bool { return !x.marked[p.key] }) {
		return removed, errNewDamage
	}
	return removed, nil
}

func (p *pack) hasUnused(inUse map[build.Content]bool) bool {
	return slices.ContainsFunc(p.pieces, func(part piece) bool { return !inUse[part.content] })
}

// stale returns the packs to rewrite, the marked ones last.
func (x *packIndex) stale(inUse map[build.Content]bool) []*pack {
	if len(inUse) == 0 {
		return x.packs
	}
	var unmarked, marked []*pack
	// The packs that replace a marked one are rewritten with it, which also proves that they can be read.
	replacements := map[*pack]bool{}
	for _, p := range x.packs {
		// A pack whose index is damaged may be the only copy of something, and stays while the app has a build.
		if !x.marked[p.key] || p.pieces == nil {
			continue
		}
		marked = append(marked, p)
		needed := slices.DeleteFunc(slices.Clone(p.pieces), func(part piece) bool { return !inUse[part.content] })
		if slices.ContainsFunc(needed, func(part piece) bool { return !x.isSound(part) }) {
			continue
		}
		for _, part := range needed {
			replacements[x.where[part]] = true
		}
	}
	for _, p := range x.packs {
		if !x.marked[p.key] && (replacements[p] || p.hasUnused(inUse)) {
			unmarked = append(unmarked, p)
		}
	}
	return append(unmarked, marked...)
}

// repack copies the pieces that are in use, and goes on past the packs that are damaged.
func (c *Catalog) repack(ctx context.Context, to *packer, stale []*pack, inUse map[build.Content]bool) (copied map[piece]bool, damaged []*pack, err error) {
	copied = map[piece]bool{}
	needed := func(part piece) bool { return inUse[part.content] && !copied[part] }
	for _, p := range stale {
		if !slices.ContainsFunc(p.pieces, needed) {
			continue
		}
		data, err := c.readPack(ctx, p)
		if fault.CodeOf(err) == fault.DataDamaged {
			damaged = append(damaged, p)
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		for _, part := range p.pieces {
			if !needed(part) {
				continue
			}
			copied[part] = true
			if err := to.add(part, data[part]); err != nil {
				return nil, nil, err
			}
		}
	}
	return copied, damaged, nil
}

// removePacks deletes packs, and then each marker that has no pack, so that an interruption leaves no damaged pack unmarked.
func (c *Catalog) removePacks(ctx context.Context, x *packIndex, keys []string) error {
	if err := c.remove(ctx, "", keys...); err != nil {
		return err
	}
	var markers []string
	for key := range x.marked {
		listed := slices.ContainsFunc(x.packs, func(p *pack) bool { return p.key == key })
		if !listed || slices.Contains(keys, key) {
			markers = append(markers, key+markerSuffix)
		}
	}
	return c.remove(ctx, "", markers...)
}

// contentsInUse returns the contents of all of a scope's builds.
func (c *Catalog) contentsInUse(ctx context.Context, scope string) (map[build.Content]bool, error) {
	// One listing can miss both a new build and the one that it shares contents with, if that is removed meanwhile.
	first, err := c.attemptsByScope(ctx)
	if err != nil {
		return nil, err
	}
	second, err := c.attemptsByScope(ctx)
	if err != nil {
		return nil, err
	}
	all := second[scope]
	if slices.ContainsFunc(all, func(a *attempt) bool { return !a.done }) {
		return nil, errUploading
	}
	if signature(first[scope]) != signature(all) {
		return nil, errSwept
	}
	inUse := map[build.Content]bool{}
	for _, a := range all {
		m, err := c.readManifest(ctx, a)
		if err != nil {
			return nil, err
		}
		for content := range m.EachContent() {
			inUse[content] = true
		}
	}
	return inUse, nil
}

// signature is equal for two listings of the same attempts.
func signature(all []*attempt) string {
	var text strings.Builder
	for _, a := range all {
		text.WriteString(a.folder)
		if a.done {
			text.WriteString(doneName)
		}
	}
	return text.String()
}
