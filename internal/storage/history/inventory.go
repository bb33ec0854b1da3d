package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// inventory is one listing of all of an incarnation's objects.
type inventory struct {
	surveys map[uint64]*survey
	listed  sizes
}

func (h *History) takeInventory(ctx context.Context) (inventory, error) {
	all := inventory{surveys: map[uint64]*survey{}, listed: sizes{}}
	for listed, err := range h.repo.store.List(ctx, h.prefix(), "") {
		if err != nil {
			return inventory{}, fmt.Errorf("list %s: %w", h.prefix(), err)
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(listed.Key, h.prefix()), "/")
		epoch, ok := parseEpoch(name)
		if !ok {
			continue
		}
		if all.surveys[epoch] == nil {
			all.surveys[epoch] = h.newSurvey(epoch)
		}
		all.surveys[epoch].add(h, listed)
		all.listed[listed.Key] = listed.Size
	}
	return all, nil
}

// newestFirst returns the epochs' surveys.
func (all inventory) newestFirst() (surveys []*survey) {
	for _, epoch := range slices.Backward(slices.Sorted(maps.Keys(all.surveys))) {
		surveys = append(surveys, all.surveys[epoch])
	}
	return surveys
}

// sizes is a listing by key.
type sizes map[string]int64

func (listed sizes) containAll(objects []*object) error {
	for _, o := range objects {
		size, found := listed[o.key]
		if !found {
			return damaged(o.key, "it is missing")
		}
		if size != o.size {
			return damaged(o.key, "it has %d bytes instead of %d", size, o.size)
		}
	}
	return nil
}

// StoredBytes returns the size of all of the incarnation's objects.
func (h *History) StoredBytes(ctx context.Context) (total int64, err error) {
	for listed, err := range h.repo.store.List(ctx, h.prefix(), "") {
		if err != nil {
			return 0, fmt.Errorf("list %s: %w", h.prefix(), err)
		}
		total += listed.Size
	}
	return total, nil
}
