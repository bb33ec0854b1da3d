package router

import (
	"context"
	"errors"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/network/admission"
)

// noNodeTimeout is how long requests wait for a region to have a node that can take their host.
const noNodeTimeout = 10 * time.Second

var errNotYet = errors.New("the host cannot be reached yet")

// search returns once a node is ready to admit a request for the host.
func (r *Router) search(ctx context.Context, req admission.Request, cause string) (route, error) {
	began := time.Now()
	fresh, waited := false, false
	for {
		changed, s := r.cluster.Changed(), r.cluster.State()
		c, err := admissible(s, req.Host)
		if err != nil && !fresh {
			// The host may have been created, or opened, a moment ago.
			r.cluster.Refresh(ctx)
			fresh = true
			continue
		}
		var found route
		if err == nil {
			found, err = r.try(ctx, s, c, req, cause, time.Since(began))
		}
		if !errors.Is(err, errNotYet) {
			found.waited = found.waited || waited
			return found, err
		}
		if err := wait.For(ctx, changed, retryAfter); err != nil {
			return route{}, err
		}
		waited = true
		if r.searches.Callers(req) == 0 {
			return route{}, context.Canceled
		}
	}
}

func admissible(s *state.State, name string) (*claim.Claim, error) {
	c, known := s.Resolve(name)
	if !known {
		return nil, admission.ErrUnknownHost
	}
	if denial, _ := s.Denial(c); denial != "" {
		return nil, host.RefusalOf(denial.Admission())
	}
	return c, nil
}

func (r *Router) try(ctx context.Context, s *state.State, c *claim.Claim, req admission.Request, cause string, waited time.Duration) (route, error) {
	node, _ := s.Node(c.Holder.Node)
	_, lost := s.Loss(c)
	switch {
	case (lost || node.Leaving) && req.Path != "":
		return route{}, admission.ErrQuiet
	case (lost || node.Leaving) && s.Wanting(c):
		if err := r.want(ctx, s, c); fault.CodeOf(err) == fault.Unavailable && waited > noNodeTimeout {
			return route{}, &admission.Refusal{Reason: "no-node", RetryAfter: noNodeTimeout}
		}
		return route{}, errNotYet
	case !s.Standing(c.Holder):
		return route{}, errNotYet
	case r.isLocal(c) && node.Leaving:
		// The host is about to have another holder, to which this node forwards the request.
		return route{}, errNotYet
	case r.isLocal(c):
		return route{}, r.localReady(s, c)
	}
	over := r.linkTo(node)
	asking, cancel := r.whileHeld(ctx, state.RefOf(c), c.Holder)
	defer cancel()
	answer, err := wakeCall.Call(asking, r.peers, node.ID, wakeAsk{Host: state.RefOf(c), Holder: c.Holder, Path: req.Path, Version: c.Version, NoWake: req.NoWake, Cause: cause})
	denial := lifecycle.Denial(answer.Refusal)
	switch {
	case err != nil, denial == lifecycle.Elsewhere, denial == lifecycle.ShuttingDown:
		return route{}, errNotYet
	case answer.Refusal != "":
		return route{}, &admission.Refusal{Reason: answer.Refusal, RetryAfter: answer.RetryAfter}
	case answer.Quiet && !req.NoWake:
		return route{}, admission.ErrQuiet
	}
	return route{link: over, waited: answer.Waited}, nil
}

func (r *Router) localReady(s *state.State, c *claim.Claim) error {
	switch denial := r.local.Plan(s, c).Denial; {
	case denial == "":
		return nil
	case denial != lifecycle.Elsewhere:
		return host.RefusalOf(denial.Admission())
	case r.local.Stalled():
		return &admission.Refusal{Reason: "node-fenced", RetryAfter: noNodeTimeout}
	}
	return errNotYet
}
