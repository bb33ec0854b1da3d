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
	// lookPause is how soon the store is asked again for a certificate that it did not give.
	lookPause = 2 * time.Second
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

func (c issued) due(now time.Time) bool { return !now.Before(c.until.Add(-c.until.Sub(c.from) / 3)) }

// supplier is where certificates come from.
type supplier interface {
	// load returns the stored certificate, or the zero value.
	load(ctx context.Context, name string) (issued, error)
	// order may return a certificate beside an error, if it could not be stored.
	order(ctx context.Context, name string) (issued, error)
}

// shelf holds the ordered certificates that this edge has needed, and decides when to ask for more.
type shelf struct {
	supply supplier
	log    *slog.Logger

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	slots map[string]*slot
	// complained is when the store or the leader was last said to fail, which hits every name alike.
	complained time.Time
}

type slot struct {
	issued
	// wanted is set by a handshake, and cleared by a renewal.
	wanted bool
	// fetching is closed when the fetch in progress ends. It is nil between fetches.
	fetching            chan struct{}
	nextLook, nextOrder time.Time
	orderPause          time.Duration
	err                 error
}

func newShelf(supply supplier, log *slog.Logger) *shelf {
	life, end := context.WithCancel(context.Background())
	return &shelf{supply: supply, log: log, life: life, end: end, slots: map[string]*slot{}}
}

// get waits only if it has no certificate that is still valid.
func (s *shelf) get(ctx context.Context, name string) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, now := s.slots[name], time.Now()
	if at == nil {
		at = &slot{}
		s.slots[name] = at
	}
	if at.due(now) {
		s.fetch(name, at, now)
	}
	if fetching := at.fetching; fetching != nil && now.After(at.until) {
		s.mu.Unlock()
		select {
		case <-fetching:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	at.wanted = true
	switch {
	case at.cert != nil:
		return at.cert, nil
	case at.fetching != nil || at.err == nil:
		return nil, fmt.Errorf("the certificate of %s has not come yet", name)
	}
	return nil, fmt.Errorf("no certificate for %s: %w", name, at.err)
}

// fetch starts to get a certificate, unless that is in progress or was tried a moment ago. The caller holds mu.
func (s *shelf) fetch(name string, at *slot, now time.Time) {
	if at.fetching != nil || now.Before(at.nextLook) || s.life.Err() != nil {
		return
	}
	at.fetching = make(chan struct{})
	mayOrder, empty := !now.Before(at.nextOrder), now.After(at.until)
	s.running.Go(func() {
		got, err := s.supply.load(s.life, name)
		// With nothing to serve, a stored one that is due but valid comes first. The next fetch renews it.
		ordering := err == nil && mayOrder && got.due(now) && (!empty || now.After(got.until))
		if ordering {
			got, err = s.supply.order(s.life, name)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		close(at.fetching)
		at.fetching = nil
		at.note(got, ordering, err, time.Now())
		s.complain(name, at, err)
	})
}

func (s *shelf) complain(name string, at *slot, err error) {
	switch now := time.Now(); {
	case err == nil || s.life.Err() != nil:
	case errors.Is(err, errOrder):
		s.log.Warn("could not order a certificate", "host", name, "error", err, "next_try", at.nextOrder)
	case now.Sub(s.complained) > time.Minute:
		s.complained = now
		s.log.Warn("could not share certificates with the cluster", "host", name, "error", err)
	}
}

func (at *slot) note(got issued, ordered bool, err error, now time.Time) {
	at.nextLook = now.Add(lookPause)
	if got.until.After(at.until) {
		at.issued, at.wanted, at.orderPause, at.err = got, at.cert == nil, 0, nil
		// With a wrong clock a new certificate is due at once, and that must not cause a run of orders.
		if at.nextOrder = now; ordered {
			at.nextOrder = now.Add(min(got.until.Sub(got.from)/10, maxOrderPause))
		}
	}
	if err != nil {
		at.err = err
	}
	if errors.Is(err, errOrder) {
		at.orderPause = min(max(2*at.orderPause, firstOrderPause), maxOrderPause)
		at.nextOrder = now.Add(at.orderPause)
	}
}

// sweep renews what is due and has been in use, and forgets the rest, so that a host that nobody visits causes no orders.
func (s *shelf) sweep(known func(name string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for name, at := range s.slots {
		switch {
		case at.fetching != nil:
		case !known(name):
			delete(s.slots, name)
		case !at.due(now):
		case at.wanted && now.Before(at.until):
			s.fetch(name, at, now)
		case now.After(at.nextOrder.Add(at.orderPause)):
			delete(s.slots, name)
		}
	}
}

func (s *shelf) expiries() (times []time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range s.slots {
		if at.cert != nil {
			times = append(times, at.until)
		}
	}
	return times
}

func (s *shelf) close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
}
