package edge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"torpor/internal/network/admission"
	"torpor/internal/serve/edge/static"
)

// buildWait is how long a request waits for its static file's build. It then goes to the app, whose wake reports what is wrong.
const buildWait = 30 * time.Second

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
	w.v.writeHeader(status)
}

func (w fileWriter) Write(p []byte) (int, error) { return w.v.w.Write(p) }

// ReadFrom spares each file a buffer of its own.
func (w fileWriter) ReadFrom(r io.Reader) (int64, error) { return w.v.client.ReadFrom(r) }
