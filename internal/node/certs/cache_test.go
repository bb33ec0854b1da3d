package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/verify/rig"
)

const (
	host     = "a.test"
	day      = 24 * time.Hour
	lifetime = 90 * day
)

// model stands for the store and the authority, where an order takes a second.
type model struct {
	stored             issued
	orders             int
	skew               time.Duration
	storeDown, refuses bool
}

func (m *model) load(context.Context, string) (issued, error) {
	if m.storeDown {
		return issued{}, errors.New("the store is down")
	}
	return m.stored, nil
}

func (m *model) order(context.Context, string) (issued, error) {
	time.Sleep(time.Second)
	m.orders++
	if m.refuses {
		return issued{}, errOrder
	}
	from := time.Now().Add(m.skew)
	m.stored = issued{&tls.Certificate{}, from, from.Add(lifetime)}
	return m.stored, nil
}

// withCache runs test on a clock that jumps whenever everything waits.
func withCache(t *testing.T, test func(*testing.T, *model, *cache)) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{}
		s := newCache(m, slog.New(slog.DiscardHandler))
		defer s.close()
		test(t, m, s)
	})
}

// advance lets time go by, with a sweep each hour.
func advance(s *cache, span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(time.Hour) {
		s.sweep(func(string) bool { return true })
	}
	s.running.Wait()
}

// visit returns what a handshake gets, and how long it waited.
func visit(t *testing.T, s *cache) (*tls.Certificate, time.Duration) {
	began := time.Now()
	cert, err := s.get(t.Context(), host)
	waited := time.Since(began)
	rig.Equal(t, "there is a certificate or an error", cert == nil, err != nil)
	s.running.Wait()
	return cert, waited
}

func TestAVisitedHostIsRenewedUnaskedAndAnUnvisitedOneIsForgotten(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		visit(t, s)
		advance(s, 59*day)
		rig.Equal(t, "orders before it is due", m.orders, 1)
		advance(s, 2*day)
		rig.Equal(t, "orders once it is due", m.orders, 2)
		advance(s, 365*day)
		rig.Equal(t, "orders after a year with no visit", m.orders, 2)
		rig.Equal(t, "certificates cached", len(s.expiries()), 0)
		cert, _ := visit(t, s)
		rig.Equal(t, "the next visitor gets a new one", m.orders == 3 && cert == m.stored.cert, true)
		s.sweep(func(string) bool { return false })
		rig.Equal(t, "certificates cached of a deleted host", len(s.expiries()), 0)
	})
}

func TestNoClientWaitsWhileAValidCertificateExists(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		old := issued{&tls.Certificate{}, time.Now().Add(-70 * day), time.Now().Add(20 * day)}
		m.stored = old
		for _, trouble := range []*bool{new(bool), &m.storeDown, &m.refuses} {
			*trouble = true
			cert, waited := visit(t, s)
			rig.Equal(t, "the old one is served at once", cert == old.cert && waited == 0, true)
			*trouble = false
			time.Sleep(time.Hour)
		}
		advance(s, day)
		cert, _ := visit(t, s)
		rig.Equal(t, "it is renewed in the end", cert != old.cert && cert == m.stored.cert, true)
	})
}

func TestConstantHandshakesCauseFewOrders(t *testing.T) {
	for name, c := range map[string]struct {
		model
		least, most int
	}{
		"the authority refuses":     {model{refuses: true}, 5, 7},
		"each is due when it comes": {model{skew: -80 * day}, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			withCache(t, func(t *testing.T, m *model, s *cache) {
				*m = c.model
				for end := time.Now().Add(time.Hour); time.Now().Before(end); time.Sleep(time.Second) {
					visit(t, s)
					s.sweep(func(string) bool { return true })
				}
				if m.orders < c.least || m.orders > c.most {
					t.Errorf("%d orders in an hour, want %d to %d", m.orders, c.least, c.most)
				}
			})
		})
	}
}

func TestAnotherEdgesCertificateEndsThePauseAfterAFailure(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		m.refuses = true
		visit(t, s)
		m.stored = issued{&tls.Certificate{}, time.Now(), time.Now().Add(lifetime)}
		time.Sleep(loadPause)
		cert, _ := visit(t, s)
		rig.Equal(t, "it is served with no second order", cert == m.stored.cert && m.orders == 1, true)
	})
}
