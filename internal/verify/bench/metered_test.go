//go:build bench

package bench

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"torpor/internal/storage/store/storetest"
)

// meteredStore is a far store that notes what is done with hosts' data.
type meteredStore struct {
	endpoint string
	// received counts the bytes of uploads as they arrive.
	received atomic.Int64

	mu sync.Mutex
	// read has the paths of the objects that were asked for.
	read map[string]bool
}

func newMeteredStore(t *testing.T) *meteredStore {
	m, s3 := &meteredStore{read: map[string]bool{}}, storetest.S3Handler(t)
	m.endpoint = serveFar(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.Contains(r.URL.Path, "/hosts/"):
		case r.Method == http.MethodGet:
			m.mu.Lock()
			m.read[r.URL.Path] = true
			m.mu.Unlock()
		default:
			r.Body = countedBody{r.Body, &m.received}
		}
		s3.ServeHTTP(w, r)
	}))
	return m
}

// takeRead returns the paths that were asked for since the last call.
func (m *meteredStore) takeRead() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	paths := slices.Sorted(maps.Keys(m.read))
	clear(m.read)
	return paths
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}
