package api

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// revocable revokes each call's token once revoked is closed.
type revocable struct {
	Backend
	revoked <-chan struct{}
}

func (r revocable) WhileValid(parent ctx) (ctx, context.CancelFunc) {
	valid, end := context.WithCancelCause(parent)
	go func() {
		select {
		case <-r.revoked:
			end(fault.New(fault.Unauthorized, "the token was revoked"))
		case <-valid.Done():
		}
	}()
	return valid, func() { end(nil) }
}

// endless ends no call by itself. It serves one call, and closes begun and ended as that goes.
type endless struct {
	stub
	begun, ended chan struct{}
}

func (e endless) wait(ctx ctx) error {
	close(e.begun)
	<-ctx.Done()
	close(e.ended)
	return ctx.Err()
}

func (e endless) Logs(ctx ctx, _ string, _ wire.LogQuery, emit func([]wire.LogLine) error) error {
	err := emit([]wire.LogLine{{}})
	_ = e.wait(ctx) // a log that is followed ends with no error
	return err
}

func (e endless) Wake(ctx ctx, _ string, _ bool) (wire.Host, error) { return wire.Host{}, e.wait(ctx) }

func (e endless) Exec(ctx ctx, _ string, _ wire.Exec, _ io.Reader, stdout, _ io.Writer) (wire.Exit, error) {
	_, _ = stdout.Write(make([]byte, 3*maxFrame)) // the call may be cut at any byte
	return wire.Exit{}, e.wait(ctx)
}

func (e endless) PutBuild(_ ctx, _ string, archive io.Reader) (wire.Build, error) {
	close(e.begun)
	defer close(e.ended)
	_, err := io.Copy(io.Discard, archive)
	return wire.Build{}, err
}

func (e endless) Export(ctx ctx, _, _ string, _ wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	begin(wire.Point{}, 0)
	return e.wait(ctx)
}

func TestEveryKindOfCallEndsWithItsTokenWhicheverNodeHearsOfIt(t *testing.T) {
	ways := map[string]func(*testing.T, endless) node{
		"served here": func(t *testing.T, e endless) node { return serve(t, revocable{e, e.begun}, Options{}) },
		"by the peer": func(t *testing.T, e endless) node { return before(t, revocable{e, e.begun}) },
		"by the forwarder": func(t *testing.T, e endless) node {
			far := serve(t, e, Options{Forwarded: true})
			return serve(t, revocable{router{locate: far.peer}, e.begun}, Options{})
		},
	}
	for way, start := range ways {
		for _, call := range []string{"GET /v1/hosts/a/logs?follow", "POST /v1/hosts/a/wake", "POST /v1/hosts/a/exec", "PUT /v1/builds/a", "GET /v1/hosts/a/export"} {
			t.Run(way+" "+call, func(t *testing.T) {
				e := endless{begun: make(chan struct{}), ended: make(chan struct{})}
				n := start(t, e)
				method, path, _ := strings.Cut(call, " ")
				var body io.Reader
				if method == http.MethodPut || strings.HasSuffix(path, "exec") {
					silent, feed := io.Pipe()
					defer func() { must(t, feed.Close()) }()
					body = io.MultiReader(strings.NewReader("{}\n"), silent)
				}
				req, err := http.NewRequestWithContext(t.Context(), method, n.URL+path, body)
				must(t, err)
				req.Header.Set("Authorization", "Bearer "+goodToken)
				resp, err := n.Client().Do(req)
				must(t, err)
				defer func() { _ = resp.Body.Close() }()
				text, err := io.ReadAll(resp.Body)
				<-e.ended
				if resp.Header.Get("Content-Type") == mediaTar {
					equal(t, err != nil, true)
					return
				}
				must(t, err)
				lines := strings.Split(strings.TrimSpace(string(text)), "\n")
				equal(t, lines[len(lines)-1], `{"error":{"code":"unauthorized","message":"the token was revoked\nthe call was ended; work that was committed continues"}}`)
			})
		}
	}
}

func TestRelayedLinesAreWrittenOnlyWhole(t *testing.T) {
	var out strings.Builder
	lines := &wholeLines{w: &out}
	for _, step := range [][2]string{{"a", ""}, {"b\nc\nd", "ab\nc\n"}, {"e", "ab\nc\n"}, {"\n", "ab\nc\nde\n"}} {
		_, err := io.WriteString(lines, step[0])
		must(t, err)
		equal(t, out.String(), step[1])
	}
}
