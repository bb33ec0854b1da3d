package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/issuance"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/wait"
	"torpor/internal/network/mesh"
	"torpor/internal/storage/store"
)

// memory is as much of a store as the Vault uses.
type memory struct {
	store.Store
	objects sync.Map
	down    atomic.Bool
	// forgets has the store lose each object whose key contains it.
	forgets atomic.Value
	reads   atomic.Int64
}

var errDown = errors.New("the store is down")

func (m *memory) Put(_ context.Context, key string, data []byte) error {
	if m.down.Load() {
		return errDown
	}
	lost, _ := m.forgets.Load().(string)
	if lost == "" || !strings.Contains(key, lost) {
		m.objects.Store(key, data)
	}
	return nil
}

func (m *memory) Get(_ context.Context, key string, _, _ int64) (io.ReadCloser, error) {
	if m.down.Load() {
		return nil, errDown
	}
	data, ok := m.objects.Load(key)
	if !ok {
		return nil, store.ErrNotFound
	}
	if strings.Contains(key, hostsFolder) {
		m.reads.Add(1)
	}
	return io.NopCloser(bytes.NewReader(data.([]byte))), nil
}

func (m *memory) Delete(_ context.Context, keys ...string) error {
	for _, key := range keys {
		m.objects.Delete(key)
	}
	return nil
}

func (m *memory) List(_ context.Context, folder, after string) iter.Seq2[store.Object, error] {
	var keys []string
	for key := range m.objects.Range {
		if key := key.(string); strings.HasPrefix(key, folder) && key > after {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return func(yield func(store.Object, error) bool) {
		for _, key := range keys {
			if !yield(store.Object{Key: key}, nil) {
				return
			}
		}
	}
}

func (*memory) Folders(context.Context, string) ([]string, error) {
	return []string{digest(mockDirectory)}, nil
}

// world is a cluster of the shipped edges, vault and locks, joined by calls in place of a network.
type world struct {
	t         *testing.T
	authority *mock
	store     *memory
	vault     *Vault
	locks     atomic.Pointer[lockTable]
	limits    issuance.Limits
	edges     []*edge
	// deleted has the names that no host has, and broken those that do not lead to an edge, apart from the names that begin with "bad".
	deleted, broken sync.Map
}

type edge struct {
	*Ordered
	stop func()
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, authority: newMock(t), store: &memory{}, limits: issuance.Limits{Orders: issuance.DefaultOrders, PerDomain: issuance.LetsEncryptPerDomain}}
	w.vault = NewVault(nil, w.store, crypt.NewKey(), slog.New(slog.DiscardHandler))
	w.vault.known = func(_ context.Context, name string) bool { return w.exists(name) }
	w.vault.catchUp = func(context.Context) error { return nil }
	w.elect()
	// The check arrives at an edge that orders nothing.
	answering := &authority{ACME: ACME{Directory: mockDirectory}, vault: newVaultClient(w.sendAs(state.Edge), mockDirectory)}
	w.authority.validates = func(name, challenge, token string) bool {
		_, broken := w.broken.Load(name)
		if broken || strings.HasPrefix(name, "bad") || strings.HasPrefix(name, "only443") && challenge == acme.ChallengeTypeHTTP01 {
			return false
		}
		answer := httptest.NewRecorder()
		answering.answerChallenge(answer, httptest.NewRequest(http.MethodGet, challengePath+token, nil), name)
		return strings.HasPrefix(answer.Body.String(), token+".")
	}
	return w
}

// simulate runs test with three edges, on a clock that jumps whenever everything waits.
func simulate(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		for i := range 3 {
			w.edges = append(w.edges, w.startEdge(i))
		}
		defer func() {
			for _, e := range w.edges {
				e.stop()
			}
		}()
		synctest.Wait()
		test(t, w)
	})
}

func (w *world) exists(name string) bool {
	_, deleted := w.deleted.Load(name)
	return !deleted
}

// ownerByName takes alias1.HOST for an alias of HOST.
func ownerByName(name string) issuance.Owner {
	if label, host, _ := strings.Cut(name, "."); strings.HasPrefix(label, "alias") {
		return issuance.Owner{AliasOf: host}
	}
	return issuance.Owner{}
}

func (w *world) sendAs(role string) vaultSender {
	return func(ctx context.Context, ask vaultAsk) (vaultAnswer, error) {
		return w.vault.answer(ctx, mesh.Peer{Roles: []string{role}}, ask)
	}
}

func (w *world) operator() Failures { return Failures{w.sendAs(state.Control)} }

// elect loses every lock, as a new leader does.
func (w *world) elect() { w.locks.Store(&lockTable{leases: map[string]lease{}}) }

func (w *world) startEdge(i int) *edge {
	cfg := OrderedConfig{
		ACME: ACME{Directory: mockDirectory}, Limits: w.limits, ID: fmt.Sprint("edge", i),
		Log: slog.New(slog.DiscardHandler), Metrics: NewMetrics(prometheus.NewRegistry()),
	}
	locks := &lockClient{func(_ context.Context, ask lockAsk) (bool, error) { return w.locks.Load().apply(ask, time.Now()), nil }}
	o := newOrdered(cfg, links{vault: w.sendAs(state.Edge), locks: locks, transport: w.authority, exists: w.exists, owner: ownerByName})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { o.Renew(ctx) })
	running.Go(func() {
		for wait.Sleep(ctx, time.Hour) == nil {
			o.Sweep()
		}
	})
	return &edge{o, func() {
		cancel()
		running.Wait()
		o.Close()
	}}
}

func (w *world) restart(i int) {
	w.edges[i].stop()
	w.edges[i] = w.startEdge(i)
}

// visit makes a handshake for each name at every edge, all at once, and returns the names that every edge served.
func (w *world) visit(names ...string) (served []string) {
	var mu sync.Mutex
	counts := map[string]int{}
	var visitors sync.WaitGroup
	for _, name := range names {
		for _, e := range w.edges {
			visitors.Go(func() {
				if cert, _ := e.certificate(w.t.Context(), name); cert != nil {
					mu.Lock()
					defer mu.Unlock()
					counts[name]++
				}
			})
		}
	}
	visitors.Wait()
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count < len(w.edges) })
	return slices.Sorted(maps.Keys(counts))
}

// keepVisiting visits the names after each pause, for span.
func (w *world) keepVisiting(span, pause time.Duration, names ...string) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(pause) {
		w.visit(names...)
	}
}

// shown returns what the first edge serves for name.
func (w *world) shown(name string) *tls.Certificate {
	cert, _ := w.edges[0].certificate(w.t.Context(), name)
	return cert
}

func (w *world) breaches() (breaches map[limit]int) {
	w.authority.with(func() { breaches = maps.Clone(w.authority.breaches) })
	return breaches
}

func (w *world) staysWithinLimits() {
	w.t.Helper()
	for l, count := range w.breaches() {
		w.t.Errorf("%d orders were refused: %s", count, l.words)
	}
}

func numbered(format string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}
