package torture

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// storeRelay is one node's way to the store. Each fault is on while its count is above zero.
type storeRelay struct {
	url        string
	slow, down atomic.Int32
	// cut is locked while calls hang. They land when it ends, though their callers have long given up.
	cut sync.RWMutex
}

const slowBy = 400 * time.Millisecond

func newStoreRelay(t *testing.T, s3 http.Handler) *storeRelay {
	r := &storeRelay{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil || r.down.Load() > 0 {
			http.Error(w, "<Error><Code>ServiceUnavailable</Code><Message>down</Message></Error>", http.StatusServiceUnavailable)
			return
		}
		if r.slow.Load() > 0 {
			time.Sleep(slowBy)
		}
		r.cut.RLock()
		r.cut.RUnlock() //nolint:staticcheck // the lock only holds the call back
		req = req.WithContext(context.WithoutCancel(req.Context()))
		req.Body = io.NopCloser(bytes.NewReader(body))
		// The server logs each answer that it cannot deliver.
		answer := httptest.NewRecorder()
		s3.ServeHTTP(answer, req)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // the caller may be gone
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func switchOn(fault *atomic.Int32) (off func()) {
	fault.Add(1)
	return func() { fault.Add(-1) }
}
