package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"torpor/internal/core/issuance"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

// OrderedConfig is what an edge needs to order certificates.
type OrderedConfig struct {
	ACME   ACME
	DNS    DNS
	Limits issuance.Limits
	// Own has the operator's certificates, whose names are not renewed.
	Own     *Files
	Cluster Cluster
	Peers   *rpc.Exchange
	// ID is this node's.
	ID      string
	Log     *slog.Logger
	Metrics *Metrics
}

// links are an edge's ways to the cluster and to the authority.
type links struct {
	vault     vaultSender
	locks     *lockClient
	transport http.RoundTripper
	// exists reports whether a host has the name.
	exists func(name string) bool
	owner  func(name string) issuance.Owner
}

// Ordered has an edge's certificates from the authority. One order serves all edges.
type Ordered struct {
	links
	cfg       OrderedConfig
	authority *authority
	vault     *vaultClient
	cache     *cache
	renewer   *renewer
	// Each rank has its own slots, so that no order waits behind those of names that fail.
	slots [issuance.Ranks]chan struct{}
	// budgeting lets one of this edge's orders at a time ask for the budget's lock.
	budgeting chan struct{}
}

// NewOrdered contacts nothing until a certificate is needed, or Renew runs.
func NewOrdered(cfg OrderedConfig) *Ordered {
	return newOrdered(cfg, links{
		vault: sendToVault(cfg.Cluster, cfg.Peers, cfg.ID), locks: leaderLocks(cfg.Cluster, cfg.Peers), transport: newTransport(cfg.ACME.Roots),
		exists: func(name string) bool {
			_, ok := cfg.Cluster.State().Resolve(name)
			return ok
		},
		owner: func(name string) issuance.Owner { return ownerOf(cfg.Cluster.State(), name) },
	})
}

func ownerOf(now *state.State, name string) (owner issuance.Owner) {
	c, ok := now.Resolve(name)
	if !ok {
		return owner
	}
	if c.Name != name {
		owner.AliasOf = c.Name
	}
	account, _ := names.SplitApp(c.App)
	for app := range now.Apps() {
		if other, _ := names.SplitApp(app.Name); other != account {
			owner.Account = account
			break
		}
	}
	return owner
}

func newOrdered(cfg OrderedConfig, to links) *Ordered {
	o := &Ordered{links: to, cfg: cfg, vault: newVaultClient(to.vault, cfg.ACME.Directory), budgeting: make(chan struct{}, 1)}
	for rank := range o.slots {
		o.slots[rank] = make(chan struct{}, maxOrders[rank])
	}
	o.authority = &authority{
		ACME: cfg.ACME, http: &http.Client{Transport: obedient{to.transport}, Timeout: requestTimeout},
		vault: o.vault, locks: to.locks, dns: newDNSSolver(cfg.DNS, cfg.Log),
	}
	o.cache = newCache(o, cfg.Log)
	o.renewer = newRenewer(o)
	cfg.Metrics.watch(o.cache.expiries)
	cfg.Metrics.watch(o.renewer.expiries)
	return o
}

// Renew orders the wildcards, and renews the stored certificates, until ctx ends.
func (o *Ordered) Renew(ctx context.Context) { o.renewer.run(ctx) }

// Sweep drops from memory the certificates that are no longer needed, and reads those again that are due.
func (o *Ordered) Sweep() {
	o.cache.sweep(func(name string) bool { return issuance.IsWildcard(name) || o.exists(name) })
}

// Close gives up the orders in progress.
func (o *Ordered) Close() { o.cache.close() }

// certificate returns the certificate for a host's name, and waits for an order if it must.
func (o *Ordered) certificate(ctx context.Context, name string) (*tls.Certificate, error) {
	wildcard, covered := o.cfg.DNS.Wildcards.Covering(name)
	if !covered {
		got, err := o.cache.get(ctx, name)
		return got.cert, err
	}
	if got := o.cache.peek(wildcard); got.Valid(time.Now()) {
		return got.cert, nil
	}
	// Until the wildcard has come, a certificate that the name got earlier still serves.
	if got, _ := o.cache.get(ctx, name); got.Valid(time.Now()) {
		return got.cert, nil
	}
	got, err := o.cache.get(ctx, wildcard)
	return got.cert, err
}

// wants reports whether name should have an ordered certificate of its own.
func (o *Ordered) wants(name string) bool {
	if issuance.IsWildcard(name) {
		return slices.Contains(o.cfg.DNS.Wildcards, name)
	}
	_, covered := o.cfg.DNS.Wildcards.Covering(name)
	return !covered && o.exists(name) && len(o.cfg.Own.covering(name)) == 0
}

// load returns the zero value for a certificate that is missing or damaged, since a new order replaces either.
func (o *Ordered) load(ctx context.Context, name string) (issued, error) {
	bundle, err := o.vault.get(ctx, certificateKey(name))
	if errors.Is(err, fs.ErrNotExist) {
		return issued{}, nil
	} else if err != nil {
		return issued{}, err
	}
	stored, _ := parseBundle(bundle, name)
	return stored, nil
}

// waitError says that a name gets no order for now. Whichever edge began the wait has logged it.
type waitError struct{ issuance.Wait }

func (e waitError) Error() string {
	return fmt.Sprintf("no order before %s (see: torpor cert failures): %s", e.Until.UTC().Format(time.RFC3339), e.Reason)
}
