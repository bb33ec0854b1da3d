package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"time"

	"torpor/internal/network/rpc"
)

const (
	// maxOrders is how many orders one edge has in progress. More wait their turn.
	maxOrders    = 8
	orderTimeout = 3 * time.Minute
)

// OrderedConfig is what an edge needs to order certificates.
type OrderedConfig struct {
	ACME    ACME
	Cluster Cluster
	Peers   *rpc.Exchange
	// ID is this node's, and Listen its plain HTTP listener.
	ID      string
	Listen  *net.TCPAddr
	Log     *slog.Logger
	Metrics *Metrics
}

// Ordered holds an edge's certificates from the authority. One order serves all edges.
type Ordered struct {
	cluster   Cluster
	authority *authority
	shared    *shared
	locks     *locks
	shelf     *shelf
	turns     chan struct{}
	orders    *Metrics
	log       *slog.Logger
}

// NewOrdered contacts nothing until a certificate is needed.
func NewOrdered(cfg OrderedConfig) *Ordered {
	o := &Ordered{
		cluster: cfg.Cluster, shared: newShared(cfg.Cluster, cfg.Peers, cfg.ID, cfg.ACME.Directory), locks: &locks{cluster: cfg.Cluster, peers: cfg.Peers},
		turns: make(chan struct{}, maxOrders), orders: cfg.Metrics, log: cfg.Log,
	}
	o.authority = newAuthority(cfg.ACME, &storage{shared: o.shared, locks: o.locks}, cfg.Listen)
	o.shelf = newShelf(o, cfg.Log)
	cfg.Metrics.watch(o.shelf.expiries)
	return o
}

// Renew starts the renewals that are due, and forgets the hosts that are gone.
func (o *Ordered) Renew() {
	now := o.cluster.State()
	o.shelf.sweep(func(name string) bool {
		_, ok := now.Resolve(name)
		return ok
	})
}

// Close gives up the orders in progress.
func (o *Ordered) Close() {
	o.shelf.close()
	o.authority.close()
}

// order orders unless another edge has just done so.
func (o *Ordered) order(ctx context.Context, name string) (issued, error) {
	select {
	case o.turns <- struct{}{}:
		defer func() { <-o.turns }()
	case <-ctx.Done():
		return issued{}, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	release, err := o.locks.take(ctx, hostKey(name))
	if err != nil {
		return issued{}, err
	}
	defer release()
	if stored, err := o.load(ctx, name); err != nil || !stored.due(time.Now()) {
		return stored, err
	}
	var fresh issued
	bundle, err := o.authority.order(ctx, name)
	if err == nil {
		fresh, err = parseBundle(bundle, name)
	}
	if err != nil {
		o.orders.failed.Inc()
		return issued{}, fmt.Errorf("%w: %w", errOrder, err)
	}
	o.orders.ok.Inc()
	o.log.Info("certificate issued", "host", name, "expires", fresh.until)
	// The key and the chain are one object, so that no crash or race can part them.
	return fresh, o.shared.put(context.WithoutCancel(ctx), hostKey(name), bundle)
}

// load returns the zero value for a certificate that is missing or damaged, since an order mends both.
func (o *Ordered) load(ctx context.Context, name string) (issued, error) {
	bundle, err := o.shared.get(ctx, hostKey(name))
	if errors.Is(err, fs.ErrNotExist) {
		return issued{}, nil
	} else if err != nil {
		return issued{}, err
	}
	stored, _ := parseBundle(bundle, name)
	return stored, nil
}

func parseBundle(bundle []byte, name string) (issued, error) {
	cert, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return issued{}, err
	}
	leaf := cert.Leaf
	if err := leaf.VerifyHostname(name); err != nil {
		return issued{}, err
	}
	cert.Leaf = nil
	return issued{&cert, leaf.NotBefore, leaf.NotAfter}, nil
}
