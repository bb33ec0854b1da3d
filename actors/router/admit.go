package router

import (
	"context"
	"errors"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
)

// route is where a request can be admitted now: over a link, or with none on this node.
type route struct {
	link   *link
	waited bool
}

// Admit implements edge.Hosts. It holds a request through any change of holder.
func (r *Router) Admit(ctx context.Context, req admission.Request) (*admission.Ticket, error) {
	s, c := r.resolve(&req)
	return r.limiter.Connect(req.Host, func() (*admission.Ticket, error) { return r.admit(ctx, s, c, req) })
}

// resolve returns the present state and the request's claim, or nil. It gives the
// request the host's own name, so that all of a host's names share its limits.
func (r *Router) resolve(req *admission.Request) (*state.State, *claim.Claim) {
	s := r.cluster.State()
	c, known := s.Resolve(req.Host)
	if !known {
		return s, nil
	}
	req.Host = c.Name
	return s, c
}

func (r *Router) admit(ctx context.Context, s *state.State, c *claim.Claim, req admission.Request) (*admission.Ticket, error) {
	for waited := false; ; waited = true {
		if waited {
			s, c = r.resolve(&req)
		}
		known := c != nil
		if known && r.isLocal(c) {
			ticket, err := r.local.Admit(ctx, s, c, req)
			if !r.worthSearching(s, err) {
				if err == nil && waited {
					ticket.MarkWaited()
				}
				return ticket, err
			}
		}
		if known && !waited {
			if over := r.linkIfOpen(s, c); over != nil {
				ticket, _ := over.queue.TryEnter(true)
				return ticket, nil
			}
		}
		found, err := r.await(ctx, req, host.ConfigOf(s, c))
		if err != nil {
			return nil, err
		}
		if found.link != nil {
			ticket, _ := found.link.queue.TryEnter(true)
			if waited || found.waited {
				ticket.MarkWaited()
			}
			return ticket, nil
		}
	}
}

// worthSearching reports whether a refusal by this node may be out of date, or another node may admit the request.
func (r *Router) worthSearching(s *state.State, err error) bool {
	refusal, refused := errors.AsType[*admission.Refusal](err)
	if !refused {
		return false
	}
	denial := lifecycle.Denial(refusal.Reason)
	return denial == lifecycle.Elsewhere || denial.Known() && s.NodeCount() > 1
}

// await shares one search among the requests that wait for a host. The search begins
// after they arrived, so no request is sent to a node that had frozen by then.
func (r *Router) await(ctx context.Context, req admission.Request, cfg *config.Config) (route, error) {
	// The holder decides what needs no app, since only it knows which build serves.
	key := admission.Request{Host: req.Host, NoWake: cfg.MayNeedNoApp(req.Method, req.Path)}
	if !key.NoWake && cfg.IsQuiet(req.Path) {
		key.Path = req.Path
	}
	leave, err := r.limiter.Reserve(r.searches.Callers(key))
	if err != nil {
		return route{}, err
	}
	defer leave()
	limit := r.limiter.Limits().Hold
	waiting, cancel := context.WithDeadline(ctx, req.Arrived.Add(limit))
	defer cancel()
	found, err := r.searches.Next(waiting, key, func() (route, error) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return r.search(ctx, key, req.Summary())
	})
	if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || err == nil && waiting.Err() != nil) {
		err = &admission.Refusal{Reason: admission.ReasonHoldTimeout, RetryAfter: time.Second}
	}
	return found, err
}
