package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"

	"torpor/internal/core/fault"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
)

// tries bounds the retries of a step that keeps racing with another writer.
const tries = 5

var validID = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// Catalog is safe for concurrent use, also by several nodes.
type Catalog struct {
	store store.Store
	key   crypt.Key
	// lastIndex has the packs that were last indexed, since one deploy needs them twice.
	lastIndex atomic.Pointer[packIndex]
	// lastBuild is the build that was last stored or compared with, which the next deploy most likely needs.
	lastBuild atomic.Pointer[knownBuild]
	// collected has, for each scope, the hash of its listing when its packs were last collected.
	collected sync.Map
}

// New returns the catalog in s. Only builds in PlainFormat need no key.
func New(s store.Store, key crypt.Key) *Catalog { return &Catalog{store: s, key: key} }

// folderOf keeps an id from naming anything but one folder below prefix.
func folderOf(prefix, what, id string) (string, error) {
	if !validID.MatchString(id) {
		return "", fault.New(fault.Invalid, "%.140q is not the id of %s: an id has up to 128 of [a-z0-9._-], and starts with a letter or digit", id, what)
	}
	return prefix + id + "/", nil
}

// names returns the sorted names in a folder that match the pattern.
func (c *Catalog) names(ctx context.Context, folder string, pattern *regexp.Regexp) ([]string, error) {
	var names []string
	for object, err := range c.store.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		if name := object.Key[len(folder):]; pattern.MatchString(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func (c *Catalog) remove(ctx context.Context, folder string, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = folder + name
	}
	return c.store.Delete(ctx, keys...)
}

func (c *Catalog) readDecrypted(ctx context.Context, key string) ([]byte, error) {
	encrypted, err := store.Read(ctx, c.store, key, 0, -1)
	if err != nil {
		return nil, err
	}
	data, err := c.key.Decrypt(key, encrypted)
	if err != nil {
		return nil, fmt.Errorf("%s in the store: %w", key, err)
	}
	return data, nil
}

// put encrypts data, with its store key as the purpose, writes it and reads it back.
// An object that is gone by then is no error if a higher name has replaced it.
func (c *Catalog) put(ctx context.Context, folder, name string, pattern *regexp.Regexp, data []byte) error {
	key := folder + name
	if c.key.IsZero() {
		return fault.New(fault.Unavailable, "cannot write %s: this node has no cluster key", key)
	}
	if err := c.store.Put(ctx, key, c.key.Encrypt(key, data)); err != nil {
		return err
	}
	switch got, err := c.readDecrypted(ctx, key); {
	case errors.Is(err, store.ErrNotFound):
		if last, err := c.highest(ctx, folder, pattern); err != nil || last > name {
			return err
		}
	case err != nil:
		return fmt.Errorf("read back what was just written: %w", err)
	case bytes.Equal(got, data):
		return nil
	}
	return fault.New(fault.Unavailable, "%s does not read back as it was just written; check the store, and that nothing else writes to it", key)
}

// highest returns the last name in a folder, or "". A listing beside a writer
// can miss both the new object and the one it replaces, so an empty listing is repeated.
func (c *Catalog) highest(ctx context.Context, folder string, pattern *regexp.Regexp) (string, error) {
	for range 2 {
		names, err := c.names(ctx, folder, pattern)
		if err != nil {
			return "", err
		}
		if len(names) > 0 {
			return names[len(names)-1], nil
		}
	}
	return "", nil
}

// newest reads the object with the highest name in a folder. The name is "" if the
// folder is empty or has a tombstone. It never falls back to a lower name.
func (c *Catalog) newest(ctx context.Context, folder string, pattern *regexp.Regexp) (name string, data []byte, err error) {
	var vanished string
	for range tries {
		name, err = c.highest(ctx, folder, pattern)
		if err != nil {
			return "", nil, err
		}
		if name == "" || name == tombstone {
			return "", nil, nil
		}
		if name <= vanished {
			return "", nil, fault.New(fault.DataDamaged, "the store listed %s%s and then did not have it; check the store", folder, vanished)
		}
		data, err = c.readDecrypted(ctx, folder+name)
		if !errors.Is(err, store.ErrNotFound) {
			return name, data, err
		}
		vanished = name
	}
	return "", nil, fault.New(fault.Unavailable, "%s keeps changing while it is read; try again", folder)
}
