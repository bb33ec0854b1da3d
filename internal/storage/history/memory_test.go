package history

import (
	"bytes"
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"torpor/internal/storage/store"
)

// memory is a store that is quick enough for tens of thousands of rounds.
type memory struct {
	mu      sync.Mutex
	objects map[string][]byte
}

func newMemory() *memory { return &memory{objects: map[string][]byte{}} }

func (m *memory) snapshot() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.objects)
}

// keys returns, sorted, those that contain part.
func (m *memory) keys(part string) []string {
	keys := slices.Sorted(maps.Keys(m.snapshot()))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, part) })
}

func (m *memory) Put(ctx context.Context, key string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() == nil {
		m.objects[key] = bytes.Clone(data)
	}
	return ctx.Err()
}

func (m *memory) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, found := m.objects[key]
	if !found {
		return nil, store.ErrNotFound
	}
	if length < 0 {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), ctx.Err()
}

func (m *memory) List(_ context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		var listed []store.Object
		m.mu.Lock()
		for key, data := range m.objects {
			if strings.HasPrefix(key, prefix) && key > after {
				listed = append(listed, store.Object{Key: key, Size: int64(len(data))})
			}
		}
		m.mu.Unlock()
		slices.SortFunc(listed, func(a, b store.Object) int { return strings.Compare(a.Key, b.Key) })
		for _, o := range listed {
			if !yield(o, nil) {
				return
			}
		}
	}
}

func (m *memory) Folders(_ context.Context, prefix string) (names []string, err error) {
	for _, key := range m.keys(prefix) {
		if name, _, isFolder := strings.Cut(strings.TrimPrefix(key, prefix), "/"); isFolder {
			names = append(names, name)
		}
	}
	return slices.Compact(names), nil
}

func (m *memory) Delete(_ context.Context, keys ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		delete(m.objects, key)
	}
	return nil
}

func (m *memory) Exists(ctx context.Context, keys ...string) ([]bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := make([]bool, len(keys))
	for i, key := range keys {
		_, found[i] = m.objects[key]
	}
	return found, ctx.Err()
}

func (m *memory) Purge(context.Context, string) (bool, error) { return false, nil }

func (m *memory) Close() error { return nil }

func (m *memory) size() (total int) {
	for _, data := range m.snapshot() {
		total += len(data)
	}
	return total
}
