package edge

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// outbound builds the request for the app. It shares the client's header and
// trailer maps; net/http fills in the trailers as the body ends.
func (v *visit) outbound(ctx context.Context) *http.Request {
	// 100 Continue is written by whichever goroutine reads the body, and must
	// not race with another 1xx.
	if v.r.ProtoAtLeast(1, 1) && v.r.Header["Expect"] == nil {
		v.trace.Got1xxResponse = v.relayHint
		ctx = httptrace.WithClientTrace(ctx, &v.trace)
	}
	out := http.Request{
		Method:     v.r.Method,
		URL:        verbatimURL(v.r),
		Proto:      "HTTP/1.1",
		ProtoMajor: 1,
		ProtoMinor: 1,
		Host:       v.r.Host,
		Header:     v.r.Header,
	}
	if v.body != nil {
		dropForgedTrailers(v.r.Trailer)
		out.Body, out.ContentLength, out.Trailer = v.body, v.r.ContentLength, v.r.Trailer
		// HTTP/2 is always full duplex, and nothing else can fail here.
		_ = http.NewResponseController(v.w).EnableFullDuplex()
	}
	return out.WithContext(ctx)
}

// verbatimURL returns a URL that is written as the client spelled it.
func verbatimURL(r *http.Request) *url.URL {
	u := &url.URL{Scheme: "http", Host: r.Host, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Scheme != "" && !strings.HasPrefix(path, "/") {
		_, rest, _ := strings.Cut(path, "://")
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	if strings.HasPrefix(path, "//") {
		// As Opaque, this would be taken for an authority.
		u.Path, u.RawPath = r.URL.Path, path
	} else {
		u.Opaque = path
	}
	return u
}

// requestBody knows whether the client's body has been read to its end.
type requestBody struct {
	client  *client
	reader  io.Reader
	trailer http.Header
	// mayWait is set while the client may be waiting for 100 Continue.
	mayWait  atomic.Bool
	answered sync.Once
	consumed atomic.Bool
}

func newRequestBody(w *client, r *http.Request) *requestBody {
	b := &requestBody{client: w, reader: r.Body, trailer: r.Trailer}
	// net/http has refused any other expectation. It hides that of HTTP/2, so any such client may be waiting.
	b.mayWait.Store(!w.http1 || r.ProtoMinor > 0 && r.Header.Get("Expect") != "")
	return b
}

// answerExpect tells a waiting client to send its body, or decides that it is never told.
// It runs before any other header: left to the first Read, 100 Continue can lose
// that race, and the app would wait for a body that never comes.
func (b *requestBody) answerExpect(wanted bool) {
	if b == nil {
		return
	}
	b.answered.Do(func() {
		if wanted && b.mayWait.Load() {
			b.client.WriteHeader(http.StatusContinue)
		}
	})
}

func (b *requestBody) Read(p []byte) (int, error) {
	// Over HTTP/2 the read itself tells a waiting client, unless another header has left.
	if b.client.http1 {
		b.answerExpect(true)
	}
	b.client.beginWait(&b.client.reads)
	n, err := b.reader.Read(p)
	b.client.endWait(&b.client.reads)
	b.mayWait.Store(false)
	b.client.traffic.received(int64(n))
	if err == io.EOF {
		dropForgedTrailers(b.trailer)
		b.consumed.Store(true)
	}
	return n, err
}

// Close leaves the body to the server: closing it here would wait for the client.
func (b *requestBody) Close() error { return nil }

// writeHeader starts the final response. If the client's body is unfinished, an
// HTTP/1 connection ends with it: nothing says that the rest will be read.
func (v *visit) writeHeader(status int) {
	if v.body != nil && v.r.ProtoMajor == 1 && !v.body.consumed.Load() {
		v.w.Header().Set("Connection", "close")
	}
	v.status = status
	v.w.WriteHeader(status)
}

// uploadAbandoned reports whether the answer ends an HTTP/1 connection on which the client may still be sending.
func (v *visit) uploadAbandoned() bool {
	return v.body != nil && v.r.ProtoMajor == 1 && !v.body.consumed.Load() && v.w.Header().Get("Connection") == "close"
}
