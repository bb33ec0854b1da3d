package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/core/issuance"
	"torpor/internal/verify/rig"
)

const host = "a.test"

// model stands for the store and the authority, where an order takes a second.
type model struct {
	stored             issued
	orders             int
	storeDown, refuses bool
}

func issuedAgo(age time.Duration) issued {
	from := time.Now().Add(-age)
	return issued{cert: &tls.Certificate{}, Life: issuance.Life{From: from, Until: from.Add(lifetime)}}
}

func (m *model) load(context.Context, string) (issued, error) {
	if m.storeDown {
		return issued{}, errDown
	}
	return m.stored, nil
}

func (m *model) order(context.Context, string, issued) (issued, error) {
	time.Sleep(time.Second)
	m.orders++
	if m.refuses {
		return issued{}, waitError{}
	}
	m.stored = issuedAgo(0)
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
	got, err := s.get(t.Context(), host)
	waited := time.Since(began)
	rig.Equal(t, "there is a certificate or an error", got.cert == nil, err != nil)
	s.running.Wait()
	return got.cert, waited
}

func TestAnUnusedCertificateIsForgottenOnceItIsDueUnlessTheStoreIsDown(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		visit(t, s)
		advance(s, 59*day)
		rig.Equal(t, "certificates cached before it is due", len(s.expiries()), 1)
		m.storeDown = true
		advance(s, 2*day)
		rig.Equal(t, "certificates cached without a store", len(s.expiries()), 1)
		m.storeDown = false
		advance(s, day)
		rig.Equal(t, "certificates cached", len(s.expiries()), 0)
		advance(s, lifetime)
		cert, _ := visit(t, s)
		rig.Equal(t, "the next visitor gets a new one", m.orders == 2 && cert == m.stored.cert, true)
		s.sweep(func(string) bool { return false })
		rig.Equal(t, "certificates cached of a deleted host", len(s.expiries()), 0)
	})
}

func TestNoClientWaitsWhileAValidCertificateExistsAndAnOverdueOneIsRenewed(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		old := issuedAgo(80 * day)
		m.stored = old
		for _, trouble := range []*bool{new(bool), &m.storeDown, &m.refuses} {
			*trouble = true
			cert, waited := visit(t, s)
			rig.Equal(t, "the old one is served at once", cert == old.cert && waited == 0, true)
			*trouble = false
			time.Sleep(time.Hour)
		}
		advance(s, time.Hour)
		cert, _ := visit(t, s)
		rig.Equal(t, "it is renewed in the end", cert != old.cert && cert == m.stored.cert, true)
	})
}

func TestAnotherEdgesCertificateEndsThePauseAfterAFailure(t *testing.T) {
	withCache(t, func(t *testing.T, m *model, s *cache) {
		m.refuses = true
		visit(t, s)
		m.stored = issuedAgo(0)
		time.Sleep(loadPause)
		cert, _ := visit(t, s)
		rig.Equal(t, "it is served with no second order", cert == m.stored.cert && m.orders == 1, true)
	})
}
