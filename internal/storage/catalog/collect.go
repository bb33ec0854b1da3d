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

// EraseBuild removes every upload of an app's build, and then each content that the app's other builds lack.
// An upload in PlainFormat does not name its app, so it goes only with alsoPlain.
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
	if err := c.collect(ctx, scope); err != nil {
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
		packs, err := c.names(ctx, packFolder(scope), packName)
		if err != nil {
			return err
		}
		found := sha256.Sum256([]byte(signature(byScope[scope]) + strings.Join(packs, " ")))
		if last, _ := c.collected.Load(scope); last == found {
			continue
		}
		switch err := c.collect(ctx, scope); {
		case err == nil:
			c.collected.Store(scope, found)
		case !errors.Is(err, errUploading):
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// collect rewrites each pack of a scope that has a content which no build has, without that content.
//
// It may run beside uploads, and beside itself on other nodes. It lists the packs before the builds, so it knows
// of the upload that wrote each pack. It copies what is in use from every pack that it deletes, and never relies
// on another pack's copy, which a slower collection may be about to delete.
func (c *Catalog) collect(ctx context.Context, scope string) (err error) {
	for range tries {
		err = c.collectOnce(ctx, scope)
		if !errors.Is(err, store.ErrNotFound) && !errors.Is(err, errSwept) {
			return err
		}
	}
	return errSwept
}

func (c *Catalog) collectOnce(ctx context.Context, scope string) error {
	x, err := c.index(ctx, scope)
	if err != nil {
		return err
	}
	inUse, err := c.contentsInUse(ctx, scope)
	if err != nil {
		return err
	}
	var stale []*pack
	for _, p := range x.packs {
		// A pack whose index is damaged may be the only copy of something, and stays while the app has a build.
		if len(inUse) == 0 || slices.ContainsFunc(p.pieces, func(part piece) bool { return !inUse[part.content] }) {
			stale = append(stale, p)
		}
	}
	packs := c.newPacker(ctx, scope)
	if err := packs.finish(c.repack(ctx, packs, stale, inUse)); err != nil || len(stale) == 0 {
		return err
	}
	keys := make([]string, len(stale))
	for i, p := range stale {
		keys[i] = p.key
	}
	return c.store.Delete(ctx, keys...)
}

func (c *Catalog) repack(ctx context.Context, to *packer, stale []*pack, inUse map[build.Content]bool) error {
	copied := map[piece]bool{}
	needed := func(part piece) bool { return inUse[part.content] && !copied[part] }
	for _, p := range stale {
		if !slices.ContainsFunc(p.pieces, needed) {
			continue
		}
		data, err := c.readPack(ctx, p)
		if err != nil {
			return err
		}
		for _, part := range p.pieces {
			if !needed(part) {
				continue
			}
			copied[part] = true
			if err := to.add(part, data[part]); err != nil {
				return err
			}
		}
	}
	return nil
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
