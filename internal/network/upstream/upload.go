package upstream

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// continueTimeout is how long a body waits for an app that ignores Expect.
const continueTimeout = time.Second

var errBodyUnwanted = errors.New("the app answered without asking for the body")

// upload writes a request that has a body on a goroutine of its own, because
// the app may answer before it has read all of it.
type upload struct {
	body     io.ReadCloser
	started  chan error // receives nil once a byte is sent, or else the error that prevented it
	sendBody chan bool  // whether to send the body; nil without Expect
	begun    bool
	unwanted bool
	whole    atomic.Bool
	failure  atomic.Pointer[error] // set if the body itself is at fault
}

func newUpload(req *http.Request) *upload {
	u := &upload{body: req.Body, started: make(chan error, 1)}
	if httpguts.HeaderValuesContainsToken(req.Header["Expect"], "100-continue") {
		u.sendBody = make(chan bool, 1)
	}
	return u
}

func (u *upload) run(c *conn, req *http.Request) {
	out := *req
	out.Body = u
	if out.ContentLength <= 0 || len(out.Trailer) > 0 {
		// Asking for chunks explicitly keeps net/http from probing the body before the
		// header has left.
		out.ContentLength, out.TransferEncoding = -1, []string{"chunked"}
	}
	err := c.write(&out)
	if !u.begun {
		if !c.out.sent {
			u.started <- err
			return
		}
		u.started <- nil
	}
	switch {
	case err == nil:
		u.whole.Store(true)
	case c.out.err == nil && !u.unwanted:
		// The app would wait for the rest of the body for ever.
		u.failure.Store(&err)
		c.close()
	}
	_ = u.body.Close()
}

// decide answers Expect: 100-continue. Only the first answer counts.
func (u *upload) decide(send bool) {
	select {
	case u.sendBody <- send:
	default:
	}
}

// Read is first called after net/http has flushed the header.
func (u *upload) Read(p []byte) (int, error) {
	if !u.begun {
		u.begun = true
		u.started <- nil
		u.unwanted = u.sendBody != nil && !u.awaitContinue()
	}
	if u.unwanted {
		return 0, errBodyUnwanted
	}
	return u.body.Read(p)
}

func (u *upload) awaitContinue() bool {
	timer := time.NewTimer(continueTimeout)
	defer timer.Stop()
	select {
	case send := <-u.sendBody:
		return send
	case <-timer.C:
		return true
	}
}

// Close leaves the body open, since a request that was not sent keeps it.
func (u *upload) Close() error { return nil }
