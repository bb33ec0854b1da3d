// Package timelinestore keeps hosts' timelines in a store. Each node writes an
// object of its own for a host, so a former holder's late write loses nothing.
package timelinestore

import (
	"context"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"

	"torpor/internal/core/timeline"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
)

// Prefix returns the folder of an incarnation's timeline.
func Prefix(incarnation string) string { return "timelines/" + incarnation + "/" }

// Write replaces a node's copy of a timeline.
func Write(ctx context.Context, to store.Store, key crypt.Key, incarnation, nodeID string, events []timeline.Event) error {
	name := Prefix(incarnation) + nodeID
	return to.Put(ctx, name, key.Encrypt(name, s2.EncodeSnappy(nil, timeline.Encode(events...))))
}

// Read returns the events of all nodes' copies, oldest first. It skips a copy that is damaged, which its node's next write replaces.
func Read(ctx context.Context, from store.Store, key crypt.Key, incarnation string) ([]timeline.Event, error) {
	names, err := store.Keys(ctx, from, Prefix(incarnation))
	if err != nil {
		return nil, err
	}
	var events []timeline.Event
	for _, name := range names {
		data, err := store.Read(ctx, from, name, 0, -1)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		events = timeline.Merge(events, decode(key, name, data))
	}
	return events, nil
}

func decode(key crypt.Key, name string, data []byte) []timeline.Event {
	compressed, err := key.Decrypt(name, data)
	if err != nil {
		return nil
	}
	lines, err := s2.Decode(nil, compressed)
	if err != nil {
		return nil
	}
	return timeline.Decode(lines)
}

// Erase deletes all copies of a timeline.
func Erase(ctx context.Context, from store.Store, incarnation string) error {
	names, err := store.Keys(ctx, from, Prefix(incarnation))
	if err != nil || len(names) == 0 {
		return err
	}
	return from.Delete(ctx, names...)
}
