//go:build !race

package sharing

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"torpor/internal/storage/store"
)

var errTimeout = errors.New("the call timed out")

// link is a way to the world's one store. A node's calls wait for their turn, and its writes may fail.
// The checks use a link with no node, which answers at once.
type link struct {
	*world
	node *node
}

func (l link) turn(ctx context.Context, call string) error {
	if l.node != nil {
		l.node.pause(ctx, call)
	}
	return ctx.Err()
}

// write applies a change now, or fails and leaves it to land later.
func (l link) write(ctx context.Context, kind, key string, apply func()) error {
	err := l.turn(ctx, kind+" "+key)
	if l.node != nil && (err != nil || l.faulty && l.rng.IntN(oddsOfDelay[kind]) == 0) {
		l.delay(l.node, kind, apply)
		if kind == "delete" && l.faulty {
			l.deposeAfterDelete(l.node)
		}
		return errTimeout
	}
	apply()
	return nil
}

var oddsOfDelay = map[string]int{"upload": 15, "delete": 3}

func (l link) Put(ctx context.Context, key string, data []byte) error {
	data = bytes.Clone(data)
	return l.write(ctx, "upload", key, func() {
		l.objects[key] = data
		l.unchecked = l.unchecked || strings.HasSuffix(key, ".seal")
	})
}

func (l link) Delete(ctx context.Context, keys ...string) error {
	l.node.deleting = true
	defer func() { l.node.deleting = false }()
	return l.write(ctx, "delete", keys[0], func() {
		for _, key := range keys {
			delete(l.objects, key)
		}
		l.unchecked = true
	})
}

func (l link) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := l.turn(ctx, "get "+key); err != nil {
		return nil, err
	}
	data, found := l.objects[key]
	if !found {
		return nil, store.ErrNotFound
	}
	if length < 0 {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), nil
}

func (l link) List(ctx context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		if err := l.turn(ctx, "list "+prefix); err != nil {
			yield(store.Object{}, err)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(l.objects)) {
			if strings.HasPrefix(key, prefix) && key > after && !yield(store.Object{Key: key, Size: int64(len(l.objects[key]))}, nil) {
				return
			}
		}
	}
}

func (l link) Folders(ctx context.Context, prefix string) (names []string, err error) {
	for o, err := range l.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		if name, _, isFolder := strings.Cut(strings.TrimPrefix(o.Key, prefix), "/"); isFolder {
			names = append(names, name)
		}
	}
	return slices.Compact(names), nil
}

// Exists serves only the fence check, which the nodes model by themselves.
func (link) Exists(context.Context, ...string) ([]bool, error) { return nil, errors.ErrUnsupported }

// Purge finds nothing, because this store keeps no old versions.
func (link) Purge(context.Context, string) (bool, error) { return false, nil }

func (link) Close() error { return nil }
