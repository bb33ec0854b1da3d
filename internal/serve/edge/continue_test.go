package edge

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/network/admission"
)

func TestTheAppDecidesWhetherAnExpectedBodyIsSent(t *testing.T) {
	request := head("POST /", "Content-Length: 4", "Expect: 100-continue")
	refusing := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	equal(t, "refused", refusing.send(request).reply().StatusCode, 403)

	// The second app sends its final header right behind its 100.
	for _, g := range []*rig{newRig(t, echo), newRig(t, duplexEcho)} {
		for range 30 {
			client := g.send(request)
			if status := client.reply().StatusCode; status != http.StatusContinue {
				t.Fatalf("got %d before 100 Continue", status)
			}
			client.send("body")
			equal(t, "body", client.reply().text(), "body")
		}
		req := g.request(http.MethodPost, "/", strings.NewReader("body"))
		req.Header.Set("Expect", "100-continue")
		equal(t, "HTTP/2", g.do(newClient(t, 2), req).text(), "body")
	}
}

// answersFirst is a transport whose headers always come before the first read of the request's body, which it then echoes.
type answersFirst struct{ hint bool }

func (a answersFirst) RoundTrip(req *http.Request) (*http.Response, error) {
	if trace := httptrace.ContextClientTrace(req.Context()); a.hint && trace != nil {
		if err := trace.Got1xxResponse(http.StatusEarlyHints, textproto.MIMEHeader{"Link": {"</a.css>"}}); err != nil {
			return nil, err
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: req.Body}, nil
}

// post sends a body, and returns the answer and how often the client was told to continue.
func (g *rig) post(client *http.Client, header http.Header) (answer string, continues int32) {
	var told atomic.Int32
	req := g.request(http.MethodPost, "/", strings.NewReader("body"))
	req.Header = header
	trace := &httptrace.ClientTrace{Got100Continue: func() { told.Add(1) }}
	answer = g.do(client, req.WithContext(httptrace.WithClientTrace(req.Context(), trace))).text()
	return answer, told.Load()
}

func TestAWaitingClientIsToldToContinueBeforeAnyOtherHeader(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for _, app := range []answersFirst{{hint: false}, {hint: true}} {
			g := newRig(t, echo)
			g.queue.Open(admission.Target{Build: "b1", Transport: app})
			answer, continues := g.post(client, http.Header{"Expect": {"100-continue"}})
			equal(t, "answer", answer, "body")
			equal(t, "100 Continue", continues, 1)
		}
	})
}

func TestAClientWhoseBodyHasArrivedIsNotToldToContinue(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		answer, continues := newRig(t, echo).post(client, http.Header{})
		equal(t, "answer", answer, "body")
		equal(t, "100 Continue", continues, 0)
	})
}
