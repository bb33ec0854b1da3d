package api

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// The stub has no calls, so a request that reached it would answer 500.
func TestBadInputIsRefusedByNameBeforeTheBackendSeesIt(t *testing.T) {
	n := serve(t, stub{}, Options{})
	for _, c := range []struct{ call, body, mention string }{
		{"POST /v1/hosts", ``, "JSON object"},
		{"POST /v1/hosts", `null`, "JSON object"},
		{"POST /v1/hosts", `[]`, "JSON object"},
		{"POST /v1/hosts", `{"name":`, "not valid"},
		{"POST /v1/hosts", `{"title":"a"}`, `unknown field "title"`},
		{"POST /v1/hosts", `{"name":1}`, `"name" must be of type string`},
		{"POST /v1/hosts", `{"name":"a"} {}`, "trailing data"},
		{"POST /v1/hosts/a/fence", `{"generation":-1}`, `"generation"`},
		{"DELETE /v1/hosts/a?ifunused", "", `"ifunused"`},
		{"DELETE /v1/hosts/a?purge=maybe", "", "true or false"},
		{"DELETE /v1/hosts/a?purge=0&purge=1", "", "more than once"},
		{"DELETE /v1/hosts/a?purge=", "", "purge has no value"},
		{"DELETE /v1/hosts/a?incarnation=", "", "incarnation must not be empty"},
		{"GET /v1/hosts?app=%zz", "", "malformed"},
		{"GET /v1/hosts?limit=0", "", "from 1 to 1000"},
		{"GET /v1/hosts?limit=1001", "", "from 1 to 1000"},
		{"GET /v1/hosts/a/logs?tail=-1", "", "tail"},
		{"POST /v1/hosts/a/wake?timeout=5", "", "such as 30s"},
		{"POST /v1/hosts/a/wake?timeout=0s", "", "above zero"},
	} {
		n.do(c.call, c.body).fails(400, "invalid", c.mention)
	}
	n.do("POST /v1/hosts", "{}", "Idempotency-Key", strings.Repeat("k", 256)).fails(400, "invalid", "255")
}

// recorder passes on the arguments of each call.
type recorder struct {
	stub
	got chan any
}

func record(t *testing.T, opts Options) (node, chan any) {
	r := recorder{got: make(chan any, 8)}
	return serve(t, r, opts), r.got
}

func (r recorder) CreateHost(_ context.Context, req wire.CreateHost, key string) (wire.Host, error) {
	r.got <- [2]any{req, key}
	return wire.Host{Name: req.Name}, nil
}

func (r recorder) Hosts(_ context.Context, q wire.HostQuery) (wire.HostPage, error) {
	r.got <- q
	return wire.HostPage{}, nil
}

func (r recorder) DeleteHost(_ context.Context, name string, req wire.DeleteHost, detach bool) error {
	r.got <- [3]any{name, req, detach}
	return nil
}

func (r recorder) PutBuild(_ context.Context, _ string, archive io.Reader) (wire.Build, error) {
	n, err := io.Copy(io.Discard, archive)
	r.got <- n
	return wire.Build{}, err
}

func TestCreateTakesAByteOrderMarkAndAKeyAndNamesTheNewHost(t *testing.T) {
	n, got := record(t, Options{})
	created := n.do("POST /v1/hosts", "\ufeff{\r\n\"name\":\"a.test\",\"app\":\"notes\"}\r\n", "Idempotency-Key", "k").is(201)
	equal[any](t, <-got, [2]any{wire.CreateHost{Name: "a.test", App: "notes"}, "k"})
	equal(t, created.Header.Get("Location"), "/v1/hosts/a.test")
}

func TestTheBodyLimitIsExactAndSparesArchives(t *testing.T) {
	n, got := record(t, Options{MaxBody: 64})
	n.do("PUT /v1/builds/b", strings.Repeat("x", 1000)).is(200)
	equal[any](t, <-got, int64(1000))
	n.do("POST /v1/hosts", "{}"+strings.Repeat(" ", 62)).is(201)
	n.do("POST /v1/hosts", "{}"+strings.Repeat(" ", 63)).fails(413, "too-large", "--max-api-body")
}

func TestPagingHasADefaultAndAnEmptyPageIsAnArray(t *testing.T) {
	n, got := record(t, Options{})
	equal(t, n.do("GET /v1/hosts", "").is(200).body, `{"hosts":[]}`+"\n")
	equal[any](t, <-got, wire.HostQuery{Limit: 100})
	n.do("GET /v1/hosts?app=acme/notes&node=n&after=b.test&limit=1000", "").is(200)
	equal[any](t, <-got, wire.HostQuery{App: "acme/notes", Node: "n", After: "b.test", Limit: wire.MaxPage})
	n.do("GET /v1/hosts?after=", "").is(200)
}

func TestDeletePassesOnItsGuards(t *testing.T) {
	n, got := record(t, Options{})
	n.do("DELETE /v1/hosts/A.test", "").is(204)
	equal[any](t, <-got, [3]any{"A.test", wire.DeleteHost{}, false})
	n.do("DELETE /v1/hosts/a?incarnation=i&purge&if_unused=true&detach=1", "").is(204)
	equal[any](t, <-got, [3]any{"a", wire.DeleteHost{Incarnation: "i", Purge: true, IfUnused: true}, true})
}

type follower struct {
	stub
	seen chan struct{}
}

func (f follower) Logs(ctx context.Context, _ string, _ wire.LogQuery, emit func([]wire.LogLine) error) error {
	if err := emit([]wire.LogLine{{Text: "first"}}); err != nil {
		return err
	}
	select {
	case <-f.seen:
	case <-ctx.Done():
	}
	return fault.New(fault.NotFound, "gone")
}

func TestALogLineArrivesAtOnceAndALateFailureIsTheLastLine(t *testing.T) {
	f := follower{seen: make(chan struct{})}
	bothWays(t, f, f.check)
}

func (f follower) check(t *testing.T, n node) {
	resp := n.send("GET /v1/hosts/a/logs?follow", "")
	defer func() { must(t, resp.Body.Close()) }()
	lines := bufio.NewReader(resp.Body)
	first, err := lines.ReadString('\n')
	must(t, err)
	equal(t, strings.Contains(first, `"text":"first"`), true)
	f.seen <- struct{}{}
	rest, err := io.ReadAll(lines)
	must(t, err)
	equal(t, string(rest), `{"error":{"code":"not-found","message":"gone"}}`+"\n")
}
