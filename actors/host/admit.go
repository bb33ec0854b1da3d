package host

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
	"torpor/internal/node/leaseguard"
)

// Admit lets a request through to an app on this node, waking the host if it
// must. A request for an awake host goes straight through its admission queue, and never enters a mailbox.
func (r *Registry) Admit(ctx context.Context, s *state.State, c *claim.Claim, req admission.Request) (*admission.Ticket, error) {
	active, _ := r.find(c.Incarnation)
	terms := r.termsOf(active, s, c)
	if terms.denial != "" {
		return nil, RefusalOf(terms.denial.Admission())
	}
	if lease := r.cfg.Guard.Current(); !lease.Valid() {
		// A frozen app would take the request, and it could then go to no other node.
		waiting, cancel := context.WithDeadline(ctx, req.Arrived.Add(r.cfg.Limiter.Limits().Hold))
		defer cancel()
		if err := lease.Await(waiting); err != nil {
			return nil, cmp.Or(ctx.Err(), error(RefusalOf(lifecycle.Elsewhere.Admission())))
		}
	}
	quiet := slices.Contains(terms.quietPaths, req.Path)
	if active != nil {
		if ticket, open := active.queue.TryEnter(quiet); open {
			return ticket, nil
		}
	}
	if quiet {
		return nil, r.answerQuietly(ctx, c)
	}
	active = r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	ticket, err := active.queue.Enter(ctx, req.Arrived)
	if refusal, refused := errors.AsType[*admission.Refusal](err); refused && lifecycle.Denial(refusal.Reason).Known() {
		// The denial may have been lifted a moment ago. Any message makes the actor read the plan again.
		if _, err := r.inspect(ctx, active); err != nil {
			return nil, err
		}
		return active.queue.Enter(ctx, req.Arrived)
	}
	return ticket, err
}

// terms is what admission reads from the plan.
type terms struct {
	of         basis
	denial     lifecycle.Denial
	quietPaths []string
}

// basis is all that a denial depends on.
type basis struct {
	index          uint64
	lease          *leaseguard.Lease
	ended, closing bool
}

// termsOf computes the terms once for each version of the state, if the host has an entry to keep them in.
func (r *Registry) termsOf(active *entry, s *state.State, c *claim.Claim) *terms {
	lease := r.cfg.Guard.Current()
	now := basis{index: s.Meta().Index, lease: lease, ended: lease.Ended(), closing: r.closing.Load()}
	if active != nil {
		if known := active.terms.Load(); known != nil && known.of == now {
			return known
		}
	}
	fresh := &terms{of: now, denial: r.Plan(s, c).Denial, quietPaths: QuietPaths(s, c)}
	if active != nil {
		active.terms.Store(fresh)
	}
	return fresh
}

// QuietPaths returns the paths that do not wake the host.
func QuietPaths(s *state.State, c *claim.Claim) []string {
	if build, built := s.Installed(c); built {
		return build.Config.QuietPaths
	}
	return nil
}

// answerQuietly lets a monitor tell asleep from failed without waking the host.
func (r *Registry) answerQuietly(ctx context.Context, c *claim.Claim) error {
	status, err := r.status(ctx, c)
	if err != nil {
		return err
	}
	if status.State == lifecycle.Down {
		return RefusalOf(status.Admission())
	}
	return admission.ErrQuiet
}

// RefusalOf returns the error for a request that the lifecycle refuses.
func RefusalOf(decision lifecycle.Admission) *admission.Refusal {
	return &admission.Refusal{Reason: decision.Reason, RetryAfter: decision.RetryAfter}
}
