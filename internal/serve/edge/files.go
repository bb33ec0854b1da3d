package edge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"torpor/internal/network/admission"
	"torpor/internal/serve/edge/static"
)

// buildWait is how long a request waits for its static file's build. It then goes to the app, whose wake reports what is wrong.
const buildWait = 30 * time.Second

const (
	// filePiece is how much of a file is sent at once. A client must take that much within the stall timeout.
	filePiece = 128 << 10
	// serverBuffer is the size of net/http's buffer for HTTP/1. A longer body leaves in at least two writes.
	serverBuffer = 4 << 10
)

// errAnswered says that the client has had its answer.
var errAnswered = errors.New("answered with a static file")

// admit returns a ticket for the app, unless a static file answers the request.
func (v *visit) admit(ctx context.Context) (*admission.Ticket, error) {
	ticket, err := v.server.hosts.Admit(ctx, v.request)
	wanted, isFile := errors.AsType[*admission.StaticFile](err)
	if !isFile {
		return ticket, err
	}
	err = v.server.files.Serve(fileWriter{v}, v.r, wanted, v.request.Arrived.Add(buildWait))
	if err == nil {
		return nil, errAnswered
	}
	if !errors.Is(err, static.ErrNoFile) && ctx.Err() == nil {
		v.server.log.warn("a static file could not be read", v.request.Host, err)
	}
	v.request.NoFile = true
	return v.server.hosts.Admit(ctx, v.request)
}

// fileWriter lets the visit see the status of a static file's answer.
type fileWriter struct{ v *visit }

func (w fileWriter) Header() http.Header { return w.v.w.Header() }

func (w fileWriter) WriteHeader(status int) {
	if status == http.StatusPreconditionFailed {
		// ServeContent sends no content then, and leaves the file's length in the header.
		w.Header().Del("Content-Length")
	}
	w.v.client.traffic.begin(w.v.server.meter, w.v.request.Host)
	w.v.client.traffic.count()
	w.v.writeHeader(status)
}

func (w fileWriter) Write(p []byte) (written int, err error) {
	c := &w.v.client
	if c.http1 && len(p) > serverBuffer && w.v.r.Method != http.MethodHead {
		c.slot.JoinWrites()
	}
	for piece := range slices.Chunk(p, filePiece) {
		n, err := c.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// ReadFrom lets the kernel send a file where the connection allows that.
func (w fileWriter) ReadFrom(r io.Reader) (sent int64, err error) {
	c := &w.v.client
	whole, limited := r.(*io.LimitedReader)
	sender, sends := c.ResponseWriter.(io.ReaderFrom)
	plain := w.v.r.TLS == nil && !w.v.server.ingress
	if !limited || !sends || !plain {
		return c.ReadFrom(r)
	}
	for sent < whole.N {
		c.beginWait(&c.writes)
		// The kernel sends only a file that has one LimitedReader around it.
		n, err := sender.ReadFrom(io.LimitReader(whole.R, min(whole.N-sent, filePiece)))
		c.endWait(&c.writes)
		c.traffic.sent(n)
		sent += n
		if err != nil || n == 0 {
			return sent, err
		}
	}
	return sent, nil
}
