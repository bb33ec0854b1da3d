package api

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"torpor/internal/core/fault"
)

// serveWhileValid serves or forwards a call, and ends it if its token lapses: is revoked, or expires.
// Each node on the call's way does so, since another may be cut off from the leader.
func (s *server) serveWhileValid(ctx context.Context, x *exchange) error {
	if x.route.endsTokens {
		return s.serveOrForward(ctx, x)
	}
	ctx, release := s.backend.WhileValid(ctx)
	defer release()
	x.valid = ctx
	if x.r.Body != http.NoBody {
		x.r.Body = lapsingBody{x.r.Body, x}
	}
	defer x.onLapse(x.stopWriting)()
	err := x.orLapse(s.serveOrForward(ctx, x))
	if err != nil && x.lapse() != nil {
		// The error is yet to be written, and a read deadline may have spoiled the connection.
		x.stopWriting()
		x.w.Header().Set("Connection", "close")
	}
	return err
}

// lapse returns the reason why the call's token is no longer valid, or nil.
func (x *exchange) lapse() error {
	if x.valid == nil {
		return nil
	}
	cause := context.Cause(x.valid)
	if fault.CodeOf(cause) != fault.Unauthorized {
		return nil
	}
	return fmt.Errorf("%w\nthe call was ended; work that was committed continues", cause)
}

// onLapse is whenDone for the lapse of the call's token.
func (x *exchange) onLapse(unblock func()) (release func()) {
	if x.valid == nil {
		return func() {}
	}
	return whenDone(x.valid, func() {
		if x.lapse() != nil {
			unblock()
		}
	})
}

// orLapse gives a lapse as the reason for a call's failure. A stream that follows
// ends with no error when its context does, so it counts as failed too.
func (x *exchange) orLapse(err error) error {
	lapse := x.lapse()
	if lapse != nil && (err != nil || x.sendsLines() && !x.relayed) {
		return lapse
	}
	return err
}

// sendsLines reports whether the answer has begun as a stream of JSON lines.
func (x *exchange) sendsLines() bool { return x.w.Header().Get("Content-Type") == mediaLines }

// lapsingBody is a request's body that fails once the token has lapsed, also in a pending read.
type lapsingBody struct {
	io.ReadCloser
	x *exchange
}

func (b lapsingBody) Read(p []byte) (int, error) {
	release := b.x.onLapse(b.x.stopReading)
	n, err := b.ReadCloser.Read(p)
	release()
	if lapse := b.x.lapse(); lapse != nil {
		return 0, lapse
	}
	return n, err
}
