package store

import (
	"context"
	"encoding/json"
	"errors"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

const (
	identityKey = "store.json"
	// format is the version of the layout of the whole store.
	format      = 1
	maxIdentity = 64 << 10
)

// Identify returns the store's id, and writes nothing. With want set, any other
// id or none is an error. With want empty, a store with no id gives "".
func Identify(ctx context.Context, s Store, want string) (id string, err error) {
	data, err := Read(ctx, s, identityKey, 0, maxIdentity)
	switch {
	case errors.Is(err, ErrNotFound) && want == "":
		return "", nil
	case errors.Is(err, ErrNotFound):
		return "", fault.New(fault.Conflict, "the store is not this cluster's: it has no %s, so it was emptied, unmounted or replaced; "+
			"bring back the store with the id %q, or correct --store", identityKey, want)
	case err != nil:
		return "", err
	}
	id, err = parseIdentity(data)
	if err != nil {
		return "", err
	}
	if want != "" && id != want {
		return "", fault.New(fault.Conflict, "the store is not this cluster's: its id is %q, so it was replaced; "+
			"bring back the store with the id %q, or correct --store", id, want)
	}
	return id, nil
}

// Initialize gives a store its id. Repeating the call with the same id is safe.
func Initialize(ctx context.Context, s Store, id string) error {
	if id == "" {
		return fault.New(fault.Invalid, "a store's id cannot be empty")
	}
	has, err := Identify(ctx, s, "")
	if err != nil {
		return err
	}
	// A repeat writes again: the first try may have died before its flush.
	if has == "" || has == id {
		data, err := json.Marshal(identity{Format: format, ID: id})
		if err != nil {
			return err
		}
		if err := s.Put(ctx, identityKey, append(data, '\n')); err != nil {
			return err
		}
		// Another cluster may have been founded here at the same moment.
		has, err = Identify(ctx, s, "")
		if err != nil {
			return err
		}
	}
	switch has {
	case id:
		return nil
	case "":
		return fault.New(fault.Unavailable, "the store lost %s just after it was written; use another store", identityKey)
	}
	return fault.New(fault.Conflict, "the store belongs to another cluster (its id is %q): "+
		"use another directory or prefix, or recover that cluster from it", has)
}

type identity struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

func parseIdentity(data []byte) (string, error) {
	var found identity
	// A newer format may give id another type, so the format is checked before the decoding error.
	err := json.Unmarshal([]byte(text.Decode(data)), &found)
	if found.Format > format {
		return "", fault.New(fault.Conflict, "the store has format %d, and this version of Torpor reads up to format %d; upgrade Torpor", found.Format, format)
	}
	if err != nil || found.Format < 1 || found.ID == "" {
		return "", fault.New(fault.Conflict, `the store's %s is damaged: it should read {"format":%d,"id":"..."}; restore it from a backup`, identityKey, format)
	}
	return found.ID, nil
}
