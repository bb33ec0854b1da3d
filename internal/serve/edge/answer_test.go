package edge

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/network/admission"
)

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func (r reply) wantRefusal(reason, retryAfter string) {
	r.t.Helper()
	equal(r.t, "status", r.StatusCode, 503)
	equal(r.t, "Torpor-Reason", r.Header.Get("Torpor-Reason"), reason)
	equal(r.t, "Retry-After", r.Header.Get("Retry-After"), retryAfter)
	equal(r.t, "Cache-Control", r.Header.Get("Cache-Control"), "no-store")
	equal(r.t, "body", r.text(), reason+": "+explanations[reason]+"\n")
}

func TestTheEdgeAnswersWhatNoAppShouldSee(t *testing.T) {
	g := newRig(t, func(http.ResponseWriter, *http.Request) { t.Error("the app was reached") })
	for request, status := range map[string]int{
		"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n": 404,
		"GET / HTTP/1.0\r\n\r\n":                     404,
		head("CONNECT app.test:80"):                  501,
		head("GET /quiet"):                           200,
	} {
		equal(t, request, g.send(request).reply().StatusCode, status)
	}
	g.queue.Refuse(admission.Refusal{Reason: "fenced", RetryAfter: 4100 * time.Millisecond})
	overBothProtocols(t, func(_ *testing.T, client *http.Client) { g.get(client, "/").wantRefusal("fenced", "5") })
	g.send(head("POST /", "Content-Length: 9", "Expect: 100-continue")).reply().wantRefusal("fenced", "5")
	equal(t, "refusals counted", g.metric("torpor_edge_refusals_total"), 3)
}

func TestOnlyAHeldRequestCarriesTorporWake(t *testing.T) {
	g := newRigWith(t, serveApp(t, echo), Options{}, admission.Limits{PerHost: 1})
	g.queue.Hold()
	leaver := g.send(head("GET /"))
	eventually(t, "a request waits", func() bool { return g.queue.Waiting() == 1 })
	g.send(head("GET /")).reply().wantRefusal(admission.ReasonHostFull, "1")
	check(t, leaver.conn.Close())
	eventually(t, "its slot is free", func() bool { return g.queue.Waiting() == 0 })

	held := g.send(head("POST /", "Content-Length: 4") + "kept")
	eventually(t, "a request waits", func() bool { return g.queue.Waiting() == 1 })
	g.queue.Open(g.target)
	res := held.reply()
	equal(t, "body", res.text(), "kept")
	equal(t, "held has Torpor-Wake", res.Header.Get("Torpor-Wake") != "", true)
	equal(t, "warm Torpor-Wake", g.send(head("GET /")).reply().Header.Get("Torpor-Wake"), "")
}

func TestAnAppWithNoValidResponseGives502AndSeesTheRequestOnce(t *testing.T) {
	for _, response := range []string{
		"", "nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\nHal", "HTTP/1.1 099 Low\r\n\r\n",
		"HTTP/1.1 101 Unasked\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		var seen atomic.Int32
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			seen.Add(1)
			scripted(response)(w, r)
		})
		equal(t, response, g.send(head("GET /")).reply().StatusCode, 502)
		equal(t, "times sent", seen.Load(), 1)
	}
}

func TestABodyThatTheAppCutsShortIsCutForTheClient(t *testing.T) {
	for _, rest := range []string{"Content-Length: 9\r\n\r\npart", "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"} {
		g := newRig(t, scripted("HTTP/1.1 200 OK\r\n"+rest))
		overBothProtocols(t, func(t *testing.T, client *http.Client) { wantCut(t, g.get(client, "/").Body) })
		wantCut(t, g.send("GET / HTTP/1.0\r\nHost: app.test\r\n\r\n"))
	}
}

// wantCut returns what arrived before the cut.
func wantCut(t *testing.T, stream io.Reader) string {
	t.Helper()
	got, err := io.ReadAll(stream)
	if timeout, ok := errors.AsType[net.Error](err); err == nil || ok && timeout.Timeout() {
		t.Errorf("the stream was not cut: %q, %v", got, err)
	}
	return string(got)
}

func TestAMalformedRequestBodyGives400(t *testing.T) {
	res := newRig(t, echo).send(head("POST /", "Transfer-Encoding: chunked") + "1\r\nx\r\nzz\r\n").reply()
	equal(t, "status", res.StatusCode, 400)
}

func TestARequestThatWasNotSentWaitsForTheRestart(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		var dials atomic.Int32
		app := serveApp(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Peer", r.Header.Get("X-Forwarded-For"))
			echo(w, r)
		})
		g := newRigWith(t, func(ctx context.Context) (net.Conn, error) {
			if dials.Add(1) <= 3 {
				return nil, syscall.ECONNREFUSED
			}
			return app(ctx)
		}, Options{}, admission.Limits{})
		res := g.do(client, g.request(http.MethodPost, "/", strings.NewReader("whole")))
		equal(t, "body", res.text(), "whole")
		equal(t, "X-Forwarded-For", res.Header.Get("Peer"), "127.0.0.1")
		equal(t, "admissions", g.admits.Load(), 4)
	})
}

func TestAnAppThatNeverAcceptsEndsInHoldTimeout(t *testing.T) {
	refuse := func(context.Context) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
	g := newRigWith(t, refuse, Options{}, admission.Limits{Hold: 20 * time.Millisecond})
	g.send(head("GET /")).reply().wantRefusal(admission.ReasonHoldTimeout, "1")
	equal(t, "tickets out", g.queue.InFlight(), 0)
}
