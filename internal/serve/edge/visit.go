package edge

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/net/http/httpguts"

	"torpor/internal/core/names"
	"torpor/internal/machine/wait"
	"torpor/internal/network/admission"
	"torpor/internal/network/upstream"
	"torpor/internal/serve/clientconn"
)

const (
	firstRetryPause = 2 * time.Millisecond
	maxRetryPause   = 100 * time.Millisecond
)

// visit is one client request on its way through the edge.
type visit struct {
	server  *Server
	w       http.ResponseWriter
	r       *http.Request
	request admission.Request
	body    *requestBody // nil if there is none
	upgrade string       // the protocol asked for, if any
	trace   httptrace.ClientTrace
	client  client // what w points to

	waited   bool          // the request was held, here or on another node
	held     time.Duration // for how long
	status   int
	relaying atomic.Bool // the app's response is being written to the client
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	v := &visit{server: s, w: w, r: r, request: admission.Request{Method: r.Method, Path: r.URL.Path, Arrived: time.Now()}}
	slot := r.Context().Value(slotKey{}).(*clientconn.Slot)
	v.client = client{ResponseWriter: w, server: s, slot: slot, http1: r.ProtoMajor == 1}
	v.w = &v.client
	if r.ContentLength != 0 {
		v.body = newRequestBody(&v.client, r)
	}
	if s.accessLog != nil {
		defer v.endEntry(v.beginEntry())
	}
	s.metrics.inFlight.Inc()
	defer v.finish()
	if slot.BeginRequest(r.Context()) {
		defer slot.EndRequest()
		v.serve()
	} else {
		w.Header().Set("Connection", "close")
		v.fail(&admission.Refusal{Reason: admission.ReasonNodeConnections})
	}
	v.client.sendRest()
	if v.uploadAbandoned() {
		slot.Linger(s.stallTimeout)
	}
}

func (v *visit) serve() {
	s, r := v.server, v.r
	host, named := names.FromRequest(r.Host)
	switch {
	case headerSize(r) > s.maxHeaderBytes:
		v.answer(http.StatusRequestHeaderFieldsTooLarge, clientconn.HeaderTooLarge)
	case r.Method == http.MethodConnect:
		v.answer(http.StatusNotImplemented, "CONNECT is not supported.")
	case !httpguts.ValidHeaderFieldName(r.Method), strings.Contains(r.RequestURI, " "):
		// HTTP/2 can carry these, and they would split an HTTP/1.1 request line.
		v.answer(http.StatusBadRequest, "The request's method or path is malformed.")
	case !named:
		v.fail(admission.ErrUnknownHost)
	case v.answersChallenge(host):
	case v.needsHTTPS(host):
		v.redirect(host)
	default:
		v.request.Host = host
		if err := v.deliver(); err != nil {
			v.fail(err)
		}
	}
}

func (v *visit) finish() {
	v.client.stopWatching()
	v.client.traffic.end()
	m := v.server.metrics
	m.inFlight.Dec()
	m.answered(v.status)
	if v.waited {
		m.held.Observe(v.held.Seconds())
	}
}

// deliver gets the request to the app. An app that has just crashed refuses
// connections before its actor has heard of it; nothing was sent then, so the
// request goes back to the queue and waits for the restart.
func (v *visit) deliver() error {
	ctx := v.r.Context()
	v.rewriteHeader()
	// backoff.Retry would cost every warm request several allocations.
	pauses := backoff.ExponentialBackOff{InitialInterval: firstRetryPause, Multiplier: 2, MaxInterval: maxRetryPause}
	for {
		ticket, err := v.admit(ctx)
		if err != nil {
			return err
		}
		v.waited = v.waited || ticket.Waited()
		if v.waited {
			v.held = time.Since(v.request.Arrived)
		}
		v.client.traffic.begin(v.server.meter, v.request.Host)
		err = v.forward(ticket)
		if !errors.Is(err, upstream.ErrNotSent) {
			return err
		}
		if refusal, ok := errors.AsType[*admission.Refusal](err); ok {
			return refusal
		}
		if time.Since(v.request.Arrived) >= ticket.HoldLimit() {
			v.server.log.warn("the app accepts no connection", v.request.Host, err)
			return &admission.Refusal{Reason: admission.ReasonHoldTimeout}
		}
		if err := wait.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// forward uses one ticket. It returns an error only while the client can still be
// given an answer.
func (v *visit) forward(ticket *admission.Ticket) error {
	ctx := &lazyContext{Context: v.r.Context()}
	defer ctx.end()
	defer ticket.Leave()
	ticket.OnCut(func() {
		ctx.end()
		if v.relaying.Load() {
			// A write to a client that has stopped reading ignores the context. The deadline
			// fails only if the connection is already gone.
			_ = http.NewResponseController(v.w).SetWriteDeadline(longAgo)
		}
	})

	res, err := ticket.Target().Transport.RoundTrip(v.outbound(ctx))
	if !errors.Is(err, upstream.ErrNotSent) {
		v.client.traffic.count()
	}
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	v.body.answerExpect(res.StatusCode < http.StatusMultipleChoices)
	if res.StatusCode == http.StatusSwitchingProtocols {
		return v.tunnel(ctx, ticket, res)
	}
	v.relaying.Store(true)
	if ctx.Err() != nil {
		v.status = http.StatusBadGateway
		panic(http.ErrAbortHandler)
	}
	v.relay(ctx, ticket, res)
	return nil
}
