package certs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"torpor/internal/core/issuance"
)

// loadPause is how soon the store is asked again for a certificate that it did not give.
const loadPause = 2 * time.Second

// supplier is where certificates come from.
type supplier interface {
	// load returns the stored certificate, or the zero value.
	load(ctx context.Context, name string) (issued, error)
	// order may return a certificate beside an error, if it could not be stored.
	order(ctx context.Context, name string, old issued) (issued, error)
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

	// warned has the time at which each warning was last logged.
	warned sync.Map
}

// entry is one name's certificate, and the state of the efforts to get a newer one.
type entry struct {
	issued
	// wanted is set by a handshake, and cleared when a sweep reads the certificate again.
	wanted bool
	// fetching is closed when the fetch in progress ends. It is nil between fetches.
	fetching chan struct{}
	nextLoad time.Time
	err      error
}

func newCache(supply supplier, log *slog.Logger) *cache {
	ctx, cancel := context.WithCancel(context.Background())
	return &cache{supply: supply, log: log, ctx: ctx, cancel: cancel, entries: map[string]*entry{}}
}

// peek returns what the cache has, and starts to get something better if it is time to.
func (c *cache) peek(name string) issued {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.use(name).issued
}

// get waits only if it has no certificate that is still valid.
func (c *cache) get(ctx context.Context, name string) (issued, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.use(name)
	if fetching := e.fetching; fetching != nil && !e.Valid(time.Now()) {
		c.mu.Unlock()
		select {
		case <-fetching:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	switch {
	case e.cert != nil:
		return e.issued, nil
	case e.fetching != nil || e.err == nil:
		return issued{}, fmt.Errorf("the certificate of %s has not come yet", name)
	}
	return issued{}, fmt.Errorf("no certificate for %s: %w", name, e.err)
}

// use returns the entry for a handshake. The caller has locked mu.
func (c *cache) use(name string) *entry {
	e := c.entries[name]
	if e == nil {
		e = &entry{}
		c.entries[name] = e
	}
	e.wanted = true
	c.fetch(name, e, time.Now())
	return e
}

// fetch starts to get a certificate, unless that is in progress or it is too soon. The caller has locked mu.
func (c *cache) fetch(name string, e *entry, now time.Time) {
	if e.fetching != nil || now.Before(e.nextLoad) || c.ctx.Err() != nil {
		return
	}
	e.fetching = make(chan struct{})
	serving := e.Valid(now)
	c.running.Go(func() {
		got, err := c.supply.load(c.ctx, name)
		// With nothing to serve, a stored certificate that is overdue but valid is used at once. The next fetch renews it.
		overdue := serving && !now.Before(got.Overdue())
		if err == nil && (!got.Valid(now) || overdue) {
			got, err = c.supply.order(c.ctx, name, got)
		}
		_, waits := errors.AsType[waitError](err)
		if err != nil && !waits && !errors.Is(err, errUnwanted) {
			c.warn("could not share certificates with the cluster", name, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		close(e.fetching)
		e.fetching = nil
		e.err = err
		e.take(got, time.Now())
	})
}

// warn logs each message at most once a minute, since a failure of the store, the leader or the authority hits every name alike.
func (c *cache) warn(message, name string, err error) {
	last, logged := c.warned.Load(message)
	if c.ctx.Err() != nil || logged && time.Since(last.(time.Time)) < time.Minute {
		return
	}
	c.warned.Store(message, time.Now())
	c.log.Warn(message, "host", name, "error", err)
}

// take keeps got unless it is the older certificate, and sets when the store is asked next.
func (e *entry) take(got issued, now time.Time) {
	if got.cert != nil && !got.From.Before(e.From) {
		e.issued = got
	}
	e.nextLoad = now.Add(loadPause)
	if e.Valid(now) {
		e.nextLoad = now.Add(min(e.Reread(now), e.Until.Sub(now)))
	}
}

// offer passes on a certificate that the renewer has read or ordered. A host's is kept only if the edge has needed it.
func (c *cache) offer(name string, got issued) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[name] == nil && issuance.IsWildcard(name) {
		c.entries[name] = &entry{}
	}
	if e := c.entries[name]; e != nil {
		e.take(got, time.Now())
	}
}

// sweep reads again what is due and has been in use, and forgets what is due and has not: the store has its renewal.
func (c *cache) sweep(known func(name string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for name, e := range c.entries {
		switch {
		case e.fetching != nil:
		case !known(name):
			delete(c.entries, name)
		case now.Before(e.Due()), now.Before(e.nextLoad):
		case !e.Valid(now), !e.wanted && e.err == nil:
			delete(c.entries, name)
		default:
			// After an error the copy stays, since the store may be lost.
			e.wanted = false
			c.fetch(name, e, now)
		}
	}
}

func (c *cache) expiries() (times []time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.cert != nil {
			times = append(times, e.Until)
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
