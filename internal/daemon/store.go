package daemon

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/node/storejobs"
	"torpor/internal/storage/store"
)

// twinTimeout is how long a node with its own URL for the store tries the region's.
const twinTimeout = 5 * time.Second

// openStore refuses any store but the region's.
func (n *node) openStore(ctx context.Context) error {
	if !n.keepsData() {
		return nil
	}
	if _, known := n.cluster.State().Region(n.dir.Region); !known {
		if err := n.foundStore(ctx); err != nil {
			return err
		}
	}
	own, err := n.ownView(ctx)
	if err != nil {
		return err
	}
	urlOf := func(at store.Place) string {
		if at.ID == own.ID {
			return own.URL
		}
		return at.URL
	}
	route := func() store.Route {
		region, _ := n.cluster.State().Region(n.dir.Region)
		return storejobs.RouteOf(region)
	}
	n.store = store.NewSwitch(route, func(ctx context.Context, at store.Place) (store.Store, error) {
		return openIdentified(ctx, store.Place{ID: at.ID, URL: urlOf(at)}, n.metrics)
	})
	n.onClose(n.store.Close)
	if _, err := n.store.StoreAt(ctx, route().Main); err != nil {
		return err
	}
	if err := store.Check(ctx, n.store); err != nil {
		return err
	}
	if urlOf(route().Main) == store.DirURL(n.dir.Store()) {
		n.log.Warn("the store is on this node's disk, so data survives crashes but not the loss of that disk; see: torpor region migrate")
	}
	n.storeURL = func() string { return urlOf(route().Main) }
	return n.rememberStore()
}

// rememberStore notes where the store is, so that a recovery on this machine needs no flags.
func (n *node) rememberStore() error {
	if url := n.storeURL(); url != n.dir.Identity.Store {
		n.dir.Identity.Store = url
		return n.dir.Save()
	}
	return nil
}

func openIdentified(ctx context.Context, at store.Place, metrics prometheus.Registerer) (store.Store, error) {
	s, err := store.Open(ctx, at.URL, store.Options{Metrics: metrics})
	if err != nil {
		return nil, err
	}
	if _, err := store.Identify(ctx, s, at.ID); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// ownView returns a store that this node reaches by another URL than the
// region has for it: one mounted elsewhere, or in a data folder that was moved.
func (n *node) ownView(ctx context.Context) (own store.Place, err error) {
	region, _ := n.cluster.State().Region(n.dir.Region)
	known := append([]state.Store{region.Store, region.Migration.To}, region.Former...)
	own.URL = n.opts.store
	if _, err := os.Stat(n.dir.Store()); own.URL == "" && err == nil {
		own.URL = store.DirURL(n.dir.Store())
	}
	if own.URL == "" || slices.ContainsFunc(known, func(s state.Store) bool { return s.URL == own.URL }) {
		return store.Place{}, nil
	}
	s, err := store.Open(ctx, own.URL, store.Options{})
	if err != nil {
		return own, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	own.ID, err = store.Identify(ctx, s, "")
	if err != nil {
		return own, err
	}
	if own.ID != "" && slices.ContainsFunc(known, func(s state.Store) bool { return s.ID == own.ID }) {
		return own, n.refuseOriginal(ctx, region.Store, own, s)
	}
	if n.opts.store != "" {
		_, err = store.Identify(ctx, s, region.Store.ID)
	}
	return store.Place{}, err
}

// refuseOriginal keeps a cluster that was recovered from a copy away from the original, which a --store
// from before may name. The original has the same id, is not fenced, and may still be in use.
func (n *node) refuseOriginal(ctx context.Context, region state.Store, own store.Place, opened store.Store) error {
	if n.opts.store == "" || own.ID != region.ID || n.cluster.State().Meta().Generation == 0 {
		return nil
	}
	looking, cancel := context.WithTimeout(ctx, twinTimeout)
	defer cancel()
	regions, err := openIdentified(looking, store.Place(region), nil)
	if err != nil {
		return nil //nolint:nilerr // the region's URL leads nowhere from this machine, which is what --store is for
	}
	same, err := store.Same(ctx, regions, opened)
	if err == nil && !same {
		err = fault.New(fault.Conflict, "--store is not the region's store, %s: one is a copy of the other; leave out --store", region.URL)
	}
	return errors.Join(err, regions.Close())
}

func (n *node) foundStore(ctx context.Context) (err error) {
	// An id that follows from the cluster's lets a first start that crashed be repeated.
	at := state.Store{ID: n.mesh.Cluster() + "-" + n.dir.Region, URL: cmp.Or(n.opts.store, store.DirURL(n.dir.Store()))}
	s, err := store.Open(ctx, at.URL, store.Options{Create: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := store.Check(ctx, s); err != nil {
		return err
	}
	if err := store.Initialize(ctx, s, at.ID); err != nil {
		return err
	}
	_, err = n.cluster.Propose(ctx, state.AddRegion{Name: n.dir.Region, Store: at})
	return err
}
