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

// Ordered has an edge's certificates from the authority. One order serves all edges.
type Ordered struct {
	cluster   Cluster
	authority *authority
	vault     *vaultClient
	locks     *lockClient
	cache     *cache
	slots     chan struct{}
	metrics   *Metrics
	log       *slog.Logger
}

// NewOrdered contacts nothing until a certificate is needed.
func NewOrdered(cfg OrderedConfig) *Ordered {
	o := &Ordered{
		cluster: cfg.Cluster, vault: newVaultClient(cfg.Cluster, cfg.Peers, cfg.ID, cfg.ACME.Directory), locks: &lockClient{cluster: cfg.Cluster, peers: cfg.Peers},
		slots: make(chan struct{}, maxOrders), metrics: cfg.Metrics, log: cfg.Log,
	}
	o.authority = newAuthority(cfg.ACME, &storage{vault: o.vault, locks: o.locks}, cfg.Listen)
	o.cache = newCache(o, cfg.Log)
	cfg.Metrics.watch(o.cache.expiries)
	return o
}

// Renew starts the renewals that are due, and forgets the hosts that are gone.
func (o *Ordered) Renew() {
	now := o.cluster.State()
	o.cache.sweep(func(name string) bool {
		_, ok := now.Resolve(name)
		return ok
	})
}

// Close gives up the orders in progress.
func (o *Ordered) Close() {
	o.cache.close()
	o.authority.close()
}

// order gets a certificate from the authority, unless another edge has just stored a fresh one.
func (o *Ordered) order(ctx context.Context, name string) (issued, error) {
	select {
	case o.slots <- struct{}{}:
		defer func() { <-o.slots }()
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
		o.metrics.failed.Inc()
		return issued{}, fmt.Errorf("%w: %w", errOrder, err)
	}
	o.metrics.ok.Inc()
	o.log.Info("certificate issued", "host", name, "expires", fresh.until)
	// The key and the chain are one object, so that no crash or race can separate them.
	return fresh, o.vault.put(context.WithoutCancel(ctx), hostKey(name), bundle)
}

// load returns the zero value for a certificate that is missing or damaged, since a new order replaces either.
func (o *Ordered) load(ctx context.Context, name string) (issued, error) {
	bundle, err := o.vault.get(ctx, hostKey(name))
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
