package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// router serves nothing itself, and answers Locate with a function.
type router struct {
	stub
	locate func(ctx ctx) *Peer
}

func (r router) Locate(ctx ctx, _ Place) (*Peer, error) { return r.locate(ctx), nil }

func (n node) peer(gone ctx) *Peer {
	return &Peer{Name: "far", Gone: gone, Dial: func(ctx) (net.Conn, error) {
		// However short a call's timeout, it expires on the peer and not in the dial.
		return new(net.Dialer).DialContext(n.t.Context(), "tcp", n.Listener.Addr().String())
	}}
}

func deadPeer(gone ctx) *Peer {
	return &Peer{Name: "dead", Gone: gone, Dial: func(ctx) (net.Conn, error) { return nil, errors.New("refused") }}
}

func forwardTo(t *testing.T, far node) node { return serve(t, router{locate: far.peer}, Options{}) }

// before returns a node that forwards every call to another, which b serves.
func before(t *testing.T, b Backend) node { return forwardTo(t, serve(t, b, Options{Forwarded: true})) }

func bothWays(t *testing.T, b Backend, check func(*testing.T, node)) {
	t.Run("served here", func(t *testing.T) { check(t, serve(t, b, Options{})) })
	t.Run("forwarded", func(t *testing.T) { check(t, before(t, b)) })
}

// upload starts a call whose body is a stream.
func (n node) upload(path string, body io.Reader, headers http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(n.t.Context(), http.MethodPost, n.URL+path, body)
	must(n.t, err)
	req.Header = headers
	req.Header.Set("Authorization", "Bearer "+goodToken)
	return n.Client().Do(req)
}

func TestAForwardedCallArrivesAsItWasMade(t *testing.T) {
	far, got := record(t, Options{Forwarded: true})
	n := forwardTo(t, far)
	created := n.do("POST /v1/hosts", `{"name":"a","app":"b"}`, "Idempotency-Key", "k").is(201)
	equal[any](t, <-got, [2]any{wire.CreateHost{Name: "a", App: "b"}, "k"})
	equal(t, created.Header.Get("Location"), "/v1/hosts/a")
	n.do("DELETE /v1/hosts/a%2Fb?purge&timeou%74=1m", "").is(204)
	equal[any](t, <-got, [3]any{"a/b", wire.DeleteHost{Purge: true}, false})
	n.do("DELETE /v1/hosts/a?purge=", "").fails(400, "invalid", "purge has no value")
	n.do("PUT /v1/builds/b", strings.Repeat("x", 3<<20)).is(200)
	equal[any](t, <-got, int64(3<<20))
	equal(t, n.do("HEAD /v1/hosts", "").is(200).body, "")
}

func TestAForwardedExecAnswersEachInputBeforeTheNext(t *testing.T) {
	stdin, typed := io.Pipe()
	resp, err := before(t, mover{}).upload("/v1/hosts/a/exec", io.MultiReader(strings.NewReader("{}\nx"), stdin), http.Header{})
	must(t, err)
	defer func() { must(t, resp.Body.Close()) }()
	lines := bufio.NewScanner(resp.Body)
	expect := func(want string) {
		for lines.Scan() && lines.Text() == "{}" {
			continue
		}
		equal(t, lines.Text(), want)
	}
	expect(`{"stdout":"eA=="}`)
	_, err = io.WriteString(typed, "y")
	must(t, err)
	expect(`{"stdout":"eQ=="}`)
	must(t, typed.Close())
	expect(`{"exit":{"code":0}}`)
}

// importer reports how an archive's reading ended.
type importer struct {
	stub
	read chan error
}

func (i importer) Import(_ ctx, host wire.CreateHost, _ string, archive io.Reader) (wire.Host, error) {
	if host.Name == "taken" {
		return wire.Host{}, fault.New(fault.Taken, "taken")
	}
	_, err := io.Copy(io.Discard, archive)
	i.read <- err
	return wire.Host{}, err
}

func TestAForwardedUploadIsAskedForOnlyIfWantedAndStaysCutIfCut(t *testing.T) {
	far := importer{read: make(chan error, 1)}
	n := before(t, far)
	n.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Hour
	broken := iotest.ErrReader(errors.New("the body was read"))
	for name, c := range map[string]struct {
		body   io.Reader
		status int
	}{"taken": {broken, 409}, "new": {iotest.OneByteReader(strings.NewReader("tar")), 201}} {
		resp, err := n.upload("/v1/hosts/"+name+"/import", c.body, http.Header{"Expect": {"100-continue"}})
		must(t, err)
		must(t, resp.Body.Close())
		equal(t, resp.StatusCode, c.status)
	}
	must(t, <-far.read)

	resp, err := n.upload("/v1/hosts/cut/import", io.MultiReader(strings.NewReader("half"), broken), http.Header{"Expect": {"100-continue"}})
	if err == nil {
		must(t, resp.Body.Close())
	}
	equal(t, errors.Is(<-far.read, io.ErrUnexpectedEOF), true)
}

func TestAnUnreachablePeerIsRetriedUntilTheTimeout(t *testing.T) {
	far, tries := serve(t, samples{}, Options{Forwarded: true}), new(atomic.Int32)
	serve(t, router{locate: func(ctx ctx) *Peer {
		if tries.Add(1) < 3 {
			return deadPeer(ctx)
		}
		return far.peer(ctx)
	}}, Options{}).do("POST /v1/hosts", "{}").is(201)

	n := serve(t, router{locate: deadPeer}, Options{})
	n.do("POST /v1/hosts/a/wake?timeout=150ms", "").fails(503, "unavailable", "node dead cannot be reached")
	n.do("POST /v1/hosts?timeout=150ms", "{}").fails(503, "no-quorum", "no quorum")
}

func TestACallThatIsLostAfterItWasSentIsNotSentAgain(t *testing.T) {
	var calls atomic.Int32
	n := forwardTo(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if strings.HasSuffix(r.URL.Path, "/logs") {
			_, _ = io.WriteString(w, "{}\n")
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	})))
	n.do("POST /v1/hosts", "{}").fails(503, "unavailable", "far and then lost, so its outcome is unknown")
	equal(t, calls.Load(), 1)
	n.do("POST /v1/hosts/a/fence", `{"generation":1}`).fails(503, "fence-not-installed", "outcome is unknown")
	resp := n.send("GET /v1/hosts/a/logs?follow", "")
	_, err := io.ReadAll(resp.Body)
	must(t, resp.Body.Close())
	equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
}

func TestALostPeerEndsACallWhoseInputIsStillOpen(t *testing.T) {
	n := forwardTo(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.Close()
		}
	})))
	stdin, typed := io.Pipe()
	defer func() { must(t, typed.Close()) }()
	resp, err := n.upload("/v1/hosts/a/exec", io.MultiReader(strings.NewReader("{}\n"), stdin), http.Header{})
	must(t, err)
	must(t, resp.Body.Close())
	equal(t, resp.StatusCode, http.StatusServiceUnavailable)
}

func TestAForwardedCallEndsOnBothNodesWhenThePeerIsGone(t *testing.T) {
	gone, leave := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	far := serve(t, waker{wake: func(ctx ctx, _ string) error {
		leave()
		<-ctx.Done()
		ended <- ctx.Err()
		return ctx.Err()
	}}, Options{Forwarded: true})
	serve(t, router{locate: func(ctx) *Peer { return far.peer(gone) }}, Options{}).
		do("POST /v1/hosts/a/wake", "").fails(503, "unavailable", "outcome is unknown")
	equal(t, <-ended, context.Canceled)
}

func TestThePeersOwnTimeoutErrorArrives(t *testing.T) {
	before(t, waker{wake: func(ctx ctx, _ string) error {
		<-ctx.Done()
		return fault.New(fault.StopUnproven, "still there")
	}}).do("POST /v1/hosts/a/wake?timeout=1ms", "").fails(503, "stop-unproven", "still there")
}

// alwaysForwards would serve any call, but sends each on.
type alwaysForwards struct {
	samples
	to      *atomic.Pointer[node]
	located *atomic.Int32
}

func (m alwaysForwards) Locate(ctx ctx, _ Place) (*Peer, error) {
	m.located.Add(1)
	return m.to.Load().peer(ctx), nil
}

func TestHopsAreBoundedAndCountOnlyOnTheClusterPort(t *testing.T) {
	b := alwaysForwards{to: new(atomic.Pointer[node]), located: new(atomic.Int32)}
	b.to.Store(new(serve(t, b, Options{Forwarded: true})))
	public := serve(t, b, Options{})
	for _, claimed := range []string{"", "3", "-9"} {
		public.do("POST /v1/hosts", "{}", headerHops, claimed).fails(503, "unavailable", fmt.Sprint("forwarded ", maxHops, " times"))
		equal(t, b.located.Swap(0), 1+maxHops)
		public.do("POST /v1/hosts/a/import", "", headerHops, claimed).is(201)
		equal(t, b.located.Swap(0), 1)
	}
}
