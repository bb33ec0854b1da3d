package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"torpor/internal/core/fault"
)

// ErrNoIndex says that no cluster has described itself in the store.
var ErrNoIndex = fault.New(fault.NotFound, "the store has no description of a cluster")

const (
	indexFolder = "catalog/"
	keptIndexes = 2
)

var indexName = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}$`)

// PutIndex writes the cluster's description and checks it. It then removes all
// but the newest two, and none that is higher than its own. The generation
// rises with each recovery, so a replaced cluster cannot hide its successor's description.
func (c *Catalog) PutIndex(ctx context.Context, generation, revision uint64, data []byte) error {
	own := fmt.Sprintf("%016x-%016x", generation, revision)
	if err := c.put(ctx, indexFolder, own, indexName, data); err != nil {
		return err
	}
	names, err := c.names(ctx, indexFolder, indexName)
	if err != nil {
		return err
	}
	old := names[:max(0, len(names)-keptIndexes)]
	return c.remove(ctx, indexFolder, slices.DeleteFunc(old, func(name string) bool { return name > own })...)
}

// Index returns the highest description, or ErrNoIndex. If that one cannot be
// decrypted, Index fails rather than return an older one.
func (c *Catalog) Index(ctx context.Context) ([]byte, error) {
	name, data, err := c.newest(ctx, indexFolder, indexName)
	if err == nil && name == "" {
		return nil, ErrNoIndex
	}
	return data, err
}
