package failover

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// bucket is an S3 server with an address for each node, so that it can fail one alone.
type bucket struct {
	t       *testing.T
	handler http.Handler

	mu    sync.Mutex
	down  []string
	slow  string
	picks func(*http.Request) bool
	late  []lateCall
}

type lateCall struct {
	request *http.Request
	answer  *httptest.ResponseRecorder
	done    chan struct{}
}

// foundOnS3 is found with a bucket for a store, and with the given network if there is one.
func foundOnS3(t *testing.T, roles string, network *rig.Network) (*world, *bucket) {
	t.Helper()
	b := &bucket{t: t, handler: storetest.S3Handler(t)}
	return foundWith(t, rig.Options{Env: new(storetest.FakeS3).Env()}, roles, func(name string) []string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.serve(name, w, r) }))
		t.Cleanup(server.Close)
		flags := []string{"--store", storetest.S3URL(server.URL)}
		if network != nil {
			flags = append(flags, network.Flags(name)...)
		}
		return flags
	}), b
}

func (b *bucket) serve(node string, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	// A call that has left its node lands whatever becomes of the node.
	r = r.Clone(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	call := lateCall{r, httptest.NewRecorder(), make(chan struct{})}
	b.mu.Lock()
	down, late := slices.Contains(b.down, node), node == b.slow && b.picks(r)
	if late {
		b.late = append(b.late, call)
	}
	b.mu.Unlock()
	switch {
	case down:
		http.Error(w, "<Error><Code>ServiceUnavailable</Code><Message>down</Message></Error>", http.StatusServiceUnavailable)
	case late:
		<-call.done
		maps.Copy(w.Header(), call.answer.Header())
		w.WriteHeader(call.answer.Code)
		_, _ = call.answer.Body.WriteTo(w) // the caller may have given up
	default:
		b.handler.ServeHTTP(w, r)
	}
}

// fail makes the bucket refuse these nodes, until mend or the end of the test.
func (b *bucket) fail(nodes ...*rig.Node) (mend func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range nodes {
		b.down = append(b.down, n.Name)
	}
	mend = func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.down = nil
	}
	b.t.Cleanup(mend)
	return mend
}

// delay keeps the calls of a node that picks selects from landing, until deliver.
func (b *bucket) delay(n *rig.Node, picks func(*http.Request) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.slow, b.picks = n.Name, picks
	b.t.Cleanup(b.deliver)
}

func (b *bucket) delayed(is func(*http.Request) bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.late, func(call lateCall) bool { return is(call.request) })
}

func (b *bucket) deliver() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, call := range b.late {
		b.handler.ServeHTTP(call.answer, call.request.Clone(context.Background()))
		close(call.done)
	}
	b.slow, b.late = "", nil
}

func isDelete(r *http.Request) bool {
	return r.Method == http.MethodDelete || r.URL.Query().Has("delete")
}

func isUpload(r *http.Request) bool { return r.Method == http.MethodPut }

func isRound(r *http.Request) bool { return isUpload(r) && strings.Contains(r.URL.Path, "/rounds/") }
