package wake

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/trial"
	"torpor/internal/network/admission"
	"torpor/internal/network/upstream"
	"torpor/internal/storage/replica"
)

// transport carries clients' requests to the app, and counts its answers.
// The end of an enrollment cuts the requests at once, which may come before the
// gate has refused their answers, so each that the app may have seen gets the
// gate's refusal here.
type transport struct{ run *Run }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	tally := &t.run.tally
	if !tally.reached.Load() {
		tally.reached.Store(true)
	}
	asked := t.run.crashes.Begin()
	res, err := t.run.pool.RoundTrip(req)
	if err != nil {
		_, refused := errors.AsType[*admission.Refusal](err)
		switch {
		case errors.Is(err, upstream.ErrNotSent):
			return nil, err
		case t.run.data.Lease().Ended():
			return nil, &admission.Refusal{Reason: string(fault.NotSaved), RetryAfter: time.Second}
		case refused || req.Context().Err() != nil || errors.Is(err, upstream.ErrRequestBody):
			return nil, err
		}
	}
	tally.answers.Add(1)
	if err != nil || res.StatusCode >= http.StatusInternalServerError {
		tally.errors.Add(1)
	}
	if err == nil && endsByClosing(res) {
		res.Body = unframedBody{res.Body, t.run.crashes, asked}
	}
	return res, err
}

// Transport reaches the app. It is valid after Ready.
func (r *Run) Transport() http.RoundTripper { return transport{r} }

// HostName returns the name of the run's host.
func (r *Run) HostName() string { return r.spec.Claim.Name }

// Port returns the port that the app listens on, or zero. It is valid after Ready.
func (r *Run) Port() int { return r.endpoint.Port() }

// dial connects to the app through the gate.
func (r *Run) dial(ctx context.Context) (net.Conn, error) {
	conn, err := r.endpoint.Dial(ctx)
	if err != nil {
		return nil, err
	}
	return r.gate(conn), nil
}

func (r *Run) gate(conn net.Conn) net.Conn { return r.attached.Gate(conn.(replica.Socket)) }

type tally struct {
	answers, errors atomic.Uint64
	// reached is set once a client or a command may have touched the app or its data.
	reached atomic.Bool
}

// Tally returns how the run has answered its clients.
func (r *Run) Tally() trial.Tally {
	failed := r.tally.errors.Load()
	return trial.Tally{Answers: r.tally.answers.Load(), Errors: failed}
}

// Reached reports whether any client or command has got through to the run.
func (r *Run) Reached() bool { return r.tally.reached.Load() }
