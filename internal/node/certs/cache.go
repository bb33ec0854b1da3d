package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// loadPause is how soon the store is asked again for a certificate that it did not give.
	loadPause = 2 * time.Second
	// Authorities limit failed orders, so each doubles the pause before the next.
	firstOrderPause = time.Minute
	maxOrderPause   = time.Hour
)

// errOrder is in the chain of an error that came from the authority.
var errOrder = errors.New("the order failed")

// issued is one certificate from the authority.
type issued struct {
	// cert has no Leaf, which is larger than all the rest and of no use in a handshake.
	cert        *tls.Certificate
	from, until time.Time
}

// due reports whether the certificate is in the last third of its life, and so should be renewed.
func (c issued) due(now time.Time) bool { return !now.Before(c.until.Add(-c.until.Sub(c.from) / 3)) }

// supplier is where certificates come from.
type supplier interface {
	// load returns the stored certificate, or the zero value.
	load(ctx context.Context, name string) (issued, error)
	// order may return a certificate beside an error, if it could not be stored.
	order(ctx context.Context, name string) (issued, error)
}

// cache keeps the ordered certificates that this edge has needed, and decides when to ask for more.
type cache struct {
	supply supplier
	log    *slog.Logger

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	entries map[string]*entry
	// lastWarning is when a failure of the store or the leader was last logged. Such a failure hits every name alike.
	lastWarning time.Time
}

// entry is one name's certificate, and the state of the efforts to get a newer one.
type entry struct {
	issued
	// wanted is set by a handshake, and cleared by a renewal.
	wanted bool
	// fetching is closed when the fetch in progress ends. It is nil between fetches.
	fetching            chan struct{}
	nextLoad, nextOrder time.Time
	orderPause          time.Duration
	err                 error
}

func newCache(supply supplier, log *slog.Logger) *cache {
	ctx, cancel := context.WithCancel(context.Background())
	return &cache{supply: supply, log: log, ctx: ctx, cancel: cancel, entries: map[string]*entry{}}
}

// get waits only if it has no certificate that is still valid.
func (c *cache) get(ctx context.Context, name string) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, now := c.entries[name], time.Now()
	if e == nil {
		e = &entry{}
		c.entries[name] = e
	}
	if e.due(now) {
		c.fetch(name, e, now)
	}
	if fetching := e.fetching; fetching != nil && now.After(e.until) {
		c.mu.Unlock()
		select {
		case <-fetching:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	e.wanted = true
	switch {
	case e.cert != nil:
		return e.cert, nil
	case e.fetching != nil || e.err == nil:
		return nil, fmt.Errorf("the certificate of %s has not come yet", name)
	}
	return nil, fmt.Errorf("no certificate for %s: %w", name, e.err)
}

// fetch starts to get a certificate, unless that is in progress or was tried a moment ago. The caller has locked mu.
func (c *cache) fetch(name string, e *entry, now time.Time) {
	if e.fetching != nil || now.Before(e.nextLoad) || c.ctx.Err() != nil {
		return
	}
	e.fetching = make(chan struct{})
	mayOrder, empty := !now.Before(e.nextOrder), now.After(e.until)
	c.running.Go(func() {
		got, err := c.supply.load(c.ctx, name)
		// With nothing to serve, a stored certificate that is due but valid is used at once. The next fetch renews it.
		serveStored := empty && !now.After(got.until)
		ordering := err == nil && mayOrder && got.due(now) && !serveStored
		if ordering {
			got, err = c.supply.order(c.ctx, name)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		close(e.fetching)
		e.fetching = nil
		e.record(got, ordering, err, time.Now())
		c.logFailure(name, e, err)
	})
}

func (c *cache) logFailure(name string, e *entry, err error) {
	switch now := time.Now(); {
	case err == nil || c.ctx.Err() != nil:
	case errors.Is(err, errOrder):
		c.log.Warn("could not order a certificate", "host", name, "error", err, "next_try", e.nextOrder)
	case now.Sub(c.lastWarning) > time.Minute:
		c.lastWarning = now
		c.log.Warn("could not share certificates with the cluster", "host", name, "error", err)
	}
}

// record takes in the result of a fetch, and sets when the next load and order may happen.
func (e *entry) record(got issued, ordered bool, err error, now time.Time) {
	e.nextLoad = now.Add(loadPause)
	if got.until.After(e.until) {
		e.issued, e.wanted, e.orderPause, e.err = got, e.cert == nil, 0, nil
		// With a wrong clock a new certificate is due at once, and that must not cause a run of orders.
		e.nextOrder = now
		if ordered {
			e.nextOrder = now.Add(min(got.until.Sub(got.from)/10, maxOrderPause))
		}
	}
	if err != nil {
		e.err = err
	}
	if errors.Is(err, errOrder) {
		e.orderPause = min(max(2*e.orderPause, firstOrderPause), maxOrderPause)
		e.nextOrder = now.Add(e.orderPause)
	}
}

// sweep renews what is due and has been in use, and forgets the rest, so that a host that nobody visits causes no orders.
func (c *cache) sweep(known func(name string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for name, e := range c.entries {
		switch {
		case e.fetching != nil:
		case !known(name):
			delete(c.entries, name)
		case !e.due(now):
		case e.wanted && now.Before(e.until):
			c.fetch(name, e, now)
		case now.After(e.nextOrder.Add(e.orderPause)):
			delete(c.entries, name)
		}
	}
}

func (c *cache) expiries() (times []time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.cert != nil {
			times = append(times, e.until)
		}
	}
	return times
}

func (c *cache) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}
