package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"torpor/internal/core/fault"
)

var (
	// ErrNoRecord says that an incarnation has no record, or a tombstone.
	ErrNoRecord = fault.New(fault.NotFound, "the store has no record of this host")
	// ErrTombstoned says that a record came after its tombstone. Trying again does not help.
	ErrTombstoned = fault.New(fault.Stale, "the store says that this host was deleted")
)

const (
	recordsPrefix = "records/"
	// tombstone sorts after every version.
	tombstone = "gone"
)

var recordName = regexp.MustCompile(`^([0-9a-f]{16}|` + tombstone + `)$`)

func recordFolder(incarnation string) (string, error) {
	return folderOf(recordsPrefix, "an incarnation", incarnation)
}

// PutRecord writes a version of a host's record and checks it. Unless it is the
// first, it then removes the lower versions, or fails if there is a tombstone. The highest
// version counts, so versions must keep rising across recoveries.
func (c *Catalog) PutRecord(ctx context.Context, incarnation string, version uint64, data []byte, first bool) error {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%016x", version)
	if err := c.put(ctx, folder, name, recordName, data); err != nil || first {
		return err
	}
	versions, buried, err := c.versions(ctx, folder)
	if err != nil {
		return err
	}
	if buried {
		// Left here, the record would bring the host back once its tombstone goes.
		if err := c.remove(ctx, folder, versions...); err != nil {
			return err
		}
		return ErrTombstoned
	}
	lower, _ := slices.BinarySearch(versions, name)
	return c.remove(ctx, folder, versions[:lower]...)
}

func (c *Catalog) versions(ctx context.Context, folder string) (versions []string, buried bool, err error) {
	names, err := c.names(ctx, folder, recordName)
	at, buried := slices.BinarySearch(names, tombstone)
	return names[:at], buried, err
}

// Record returns the highest version of a host's record, or ErrNoRecord.
func (c *Catalog) Record(ctx context.Context, incarnation string) (data []byte, err error) {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return nil, err
	}
	name, data, err := c.newest(ctx, folder, recordName)
	if err == nil && name == "" {
		return nil, ErrNoRecord
	}
	return data, err
}

// WriteTombstone replaces a host's record with a tombstone, which also hides any write
// that lands later.
func (c *Catalog) WriteTombstone(ctx context.Context, incarnation string) error {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return err
	}
	if err := c.store.Put(ctx, folder+tombstone, nil); err != nil {
		return err
	}
	return c.removeVersions(ctx, folder)
}

// Forget removes all that is left of a host's record, the tombstone last.
func (c *Catalog) Forget(ctx context.Context, incarnation string) error {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return err
	}
	if err := c.removeVersions(ctx, folder); err != nil {
		return err
	}
	return c.remove(ctx, folder, tombstone)
}

// removeVersions deletes a record's versions until a listing shows none.
func (c *Catalog) removeVersions(ctx context.Context, folder string) error {
	for range tries {
		versions, _, err := c.versions(ctx, folder)
		if err != nil || len(versions) == 0 {
			return err
		}
		if err := c.remove(ctx, folder, versions...); err != nil {
			return err
		}
	}
	return fault.New(fault.Unavailable, "records keep appearing in %s as they are removed; try again", folder)
}

// Incarnations returns the incarnations that have a record or a tombstone, sorted.
func (c *Catalog) Incarnations(ctx context.Context) ([]string, error) {
	return c.store.Folders(ctx, recordsPrefix)
}

// HasTombstone reports whether an incarnation has a tombstone.
func (c *Catalog) HasTombstone(ctx context.Context, incarnation string) (bool, error) {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return false, err
	}
	_, buried, err := c.versions(ctx, folder)
	return buried, err
}

// DropRecord removes the versions below the given one, and leaves no tombstone:
// the host has gone to another region, and may come back.
func (c *Catalog) DropRecord(ctx context.Context, incarnation string, below uint64) error {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return err
	}
	versions, _, err := c.versions(ctx, folder)
	if err != nil {
		return err
	}
	lower, _ := slices.BinarySearch(versions, fmt.Sprintf("%016x", below))
	return c.remove(ctx, folder, versions[:lower]...)
}

// PurgeRecord removes what a versioned bucket keeps of a host's deleted records.
func (c *Catalog) PurgeRecord(ctx context.Context, incarnation string) error {
	folder, err := recordFolder(incarnation)
	if err != nil {
		return err
	}
	_, err = c.store.Purge(ctx, folder)
	return err
}
