package edge

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
)

// outbound builds the request for the app. It shares the client's header and
// trailer maps; net/http fills in the trailers as the body ends.
func (v *visit) outbound(ctx context.Context) *http.Request {
	// net/http writes its own 100 Continue from whichever goroutine reads the
	// body, which must not meet another 1xx.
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
	reader   io.Reader
	consumed atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if err == io.EOF {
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
