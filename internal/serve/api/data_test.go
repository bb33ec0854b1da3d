package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func (s samples) Evict(ctx, string, bool) (wire.Host, error) { return s.host, nil }
func (samples) Points(ctx, string, string, wire.PointQuery) (wire.PointList, error) {
	return wire.PointList{Points: []wire.Point{{}}}, nil
}
func (samples) Verify(ctx, string) (wire.Verification, error) { return wire.Verification{}, nil }

func (s samples) Restore(ctx, string, string, wire.Restore, bool) (wire.Restored, error) {
	return wire.Restored{Host: s.host}, nil
}

func (s samples) Import(ctx, wire.CreateHost, string, io.Reader) (wire.Host, error) {
	return s.host, nil
}

func (samples) Export(_ ctx, _, _ string, _ wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	_, err := io.WriteString(begin(wire.Point{ID: "1.1"}, 3), "tar")
	return err
}

func (samples) Exec(ctx, string, wire.Exec, io.Reader, io.Writer, io.Writer) (wire.Exit, error) {
	return wire.Exit{}, nil
}

// mover acts on the name of the host.
type mover struct{ stub }

var archive = bytes.Repeat([]byte("0123456789"), 10_000)

func (mover) Export(_ ctx, name, _ string, choice wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	if name == "early" {
		return fault.New(fault.DataDamaged, "at %v", choice.At.UTC())
	}
	_, err := begin(wire.Point{ID: "1.1"}, 1).Write(archive)
	if name == "late" {
		return errors.New("failed after the last byte")
	}
	return err
}

func (mover) Import(_ ctx, _ wire.CreateHost, _ string, archive io.Reader) (wire.Host, error) {
	_, err := io.Copy(io.Discard, archive)
	return wire.Host{}, fault.New(fault.Invalid, "cut short: %w", err)
}

func (mover) Evict(ctx ctx, _ string, _ bool) (wire.Host, error) {
	_, limited := ctx.Deadline()
	return wire.Host{State: fmt.Sprint("limited ", limited)}, nil
}

func (mover) Exec(_ ctx, name string, req wire.Exec, stdin io.Reader, stdout, _ io.Writer) (wire.Exit, error) {
	if name == "fenced" {
		return wire.Exit{}, fault.New(fault.Fenced, "fenced")
	}
	if name == "deaf" {
		return wire.Exit{}, nil
	}
	_, err := io.Copy(stdout, stdin)
	return wire.Exit{Code: len(req.Command)}, err
}

func TestAnExportThatFailsNeverEndsLikeAWholeOne(t *testing.T) { bothWays(t, mover{}, checkExports) }

func checkExports(t *testing.T, n node) {
	equal(t, n.do("GET /v1/hosts/whole/export", "").is(200).body == string(archive), true)
	n.do("GET /v1/hosts/early/export?at=2030-01-02T03:00:00%2B01:00", "").fails(500, "data-damaged", "2030-01-02 02:00")
	resp := n.send("GET /v1/hosts/late/export", "")
	got, err := io.ReadAll(resp.Body)
	must(t, resp.Body.Close())
	if !errors.Is(err, io.ErrUnexpectedEOF) || len(got) >= len(archive)-1024 {
		t.Errorf("read %d of %d bytes, %v", len(got), len(archive), err)
	}
	for query, mention := range map[string]string{"at=noon": "RFC 3339", "at=": "empty", "point=": "empty", "at=x&point=1.1": "not both"} {
		n.do("GET /v1/hosts/whole/export?"+query, "").fails(400, "invalid", mention)
	}
}

func TestALongCallHasATimeoutOnlyIfAsked(t *testing.T) {
	n := serve(t, mover{}, Options{})
	equal(t, strings.Contains(n.do("POST /v1/hosts/a/evict", "").body, "limited false"), true)
	equal(t, strings.Contains(n.do("POST /v1/hosts/a/evict?timeout=1h", "").body, "limited true"), true)
}

func TestExecTakesACommandLineAndThenRawInput(t *testing.T) {
	n := serve(t, mover{}, Options{MaxBody: 100})
	for body, want := range map[string]string{
		`{"command":["a"]}`:                    `{"exit":{"code":1}}` + "\n",
		"\ufeff{\"command\":[]}\r\n\xff\n\x00": `{"stdout":"/woA"}` + "\n" + `{"exit":{"code":0}}` + "\n",
	} {
		equal(t, strings.ReplaceAll(n.do("POST /v1/hosts/a/exec", body).is(200).body, "{}\n", ""), want)
	}
	n.do("POST /v1/hosts/a/exec", "{}\n"+strings.Repeat("x", 1000)).is(200)
	n.do("POST /v1/hosts/a/exec", strings.Repeat(" ", 100)+"{}\n").fails(413, "too-large", "--max-api-body")
	n.do("POST /v1/hosts/a/exec", "ls\n").fails(400, "invalid", "JSON object")
}

func TestAnAnswerEndsThoughTheRequestsBodyDoesNot(t *testing.T) {
	bothWays(t, mover{}, checkEndlessBodies)
}

func checkEndlessBodies(t *testing.T, n node) {
	for _, c := range []struct {
		path, token string
		status      int
	}{
		{"deaf/exec", goodToken, 200}, {"fenced/exec", goodToken, 409}, {"deaf/exec", "wrong", 401},
		{"a/import?app=a&timeout=" + time.Millisecond.String(), goodToken, 504},
	} {
		silence, end := io.Pipe()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, n.URL+"/v1/hosts/"+c.path, io.MultiReader(strings.NewReader("{}\n"), silence))
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+c.token)
		resp, err := n.Client().Do(req)
		must(t, err)
		_, err = io.ReadAll(resp.Body)
		must(t, errors.Join(err, resp.Body.Close(), end.Close()))
		equal(t, resp.StatusCode, c.status)
	}
}
