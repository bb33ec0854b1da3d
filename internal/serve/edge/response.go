package edge

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"strconv"
	"sync"
	"time"

	"torpor/internal/network/admission"
)

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// relayHint forwards a 1xx response, such as 103 Early Hints.
func (v *visit) relayHint(status int, header textproto.MIMEHeader) error {
	if status == http.StatusContinue {
		return nil
	}
	v.body.answerExpect(true)
	dropPrivate(http.Header(header))
	h := v.w.Header()
	maps.Copy(h, header)
	v.w.WriteHeader(status)
	clear(h)
	return nil
}

// rewriteResponseHeader replaces what is private in the app's header with Torpor's own fields.
func (v *visit) rewriteResponseHeader(h http.Header, ticket *admission.Ticket) {
	build, wake, reason := h["Torpor-Build"], h["Torpor-Wake"], h["Torpor-Reason"]
	dropPrivate(h)
	if !ticket.Target().Peer {
		v.hidePrivatePort(h, ticket.Target())
		build, wake, reason = []string{ticket.Target().Build}, nil, nil
	}
	if build != nil {
		h["Torpor-Build"] = build
	}
	if wake != nil {
		v.waited, v.held = true, time.Since(v.request.Arrived)
	}
	if reason != nil {
		h["Torpor-Reason"] = reason
	}
	if v.waited {
		h["Torpor-Wake"] = []string{strconv.FormatInt(v.held.Milliseconds(), 10)}
	}
}

// relay streams the app's response to the client, or cuts it.
func (v *visit) relay(ctx context.Context, ticket *admission.Ticket, res *http.Response) {
	v.rewriteResponseHeader(res.Header, ticket)
	h := v.w.Header()
	maps.Copy(h, res.Header)
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // keeps net/http from guessing one
	}
	for name := range res.Trailer {
		if !isPrivate(name) {
			h.Add("Trailer", name)
		}
	}
	v.writeHeader(res.StatusCode)

	events := isEventStream(h)
	if events {
		ticket.Stream()
	}
	if events || res.ContentLength < 0 || isLate(res.Body) {
		v.flush()
	}
	copyBody := v.copyBody
	// Heartbeats can be neither seen in a compressed stream nor added to one of fixed length.
	if events && ticket.MayDoze() && res.ContentLength < 0 && h.Get("Content-Encoding") == "" {
		copyBody = func(body io.Reader) error { return v.copyDozingEvents(ctx, ticket, body) }
	}
	if err := copyBody(res.Body); err != nil {
		if ctx.Err() == nil && !v.client.hasStalled() {
			v.server.log.warn("a response was cut short", v.request.Host, err)
		}
		v.abort()
	}
	for name, values := range res.Trailer {
		if !isPrivate(name) {
			delete(h, name)
			h[http.TrailerPrefix+name] = values
		}
	}
}

// isLate reports whether a body did not arrive with its header. The header is then
// sent without waiting for the body.
func isLate(body io.Reader) bool {
	arriving, ok := body.(interface{ Buffered() int })
	return ok && arriving.Buffered() == 0
}

// copyBody sends each piece as it comes. The last is left to the server, which
// lets a small response leave in one write. It returns only the app's errors.
func (v *visit) copyBody(body io.Reader) error {
	if body == http.NoBody {
		return nil
	}
	buf := buffers.Get().(*buffer)
	for {
		n, err := body.Read(buf[:])
		if _, writeErr := v.w.Write(buf[:n]); writeErr != nil {
			// HTTP/2 may still be reading buf, so it does not go back to the pool.
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			buffers.Put(buf)
			if err == io.EOF {
				return nil
			}
			return err
		}
		v.flush()
	}
}

func (v *visit) flush() {
	if err := http.NewResponseController(v.w).Flush(); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// abort ends a response so that the client can tell that it is incomplete.
func (v *visit) abort() {
	// A client that gets no byte at all may send the request again by itself.
	v.flush()
	if !v.r.ProtoAtLeast(1, 1) {
		// An orderly close is how HTTP/1.0 ends a whole body, so send a reset.
		v.client.slot.Reset()
	}
	panic(http.ErrAbortHandler)
}
