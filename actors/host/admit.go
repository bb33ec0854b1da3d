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
// must. A request for an awake host passes its door and never enters a mailbox.
func (d *Registry) Admit(ctx context.Context, s *state.State, c *claim.Claim, req admission.Request) (*admission.Ticket, error) {
	active, _ := d.find(c.Incarnation)
	terms := d.termsOf(active, s, c)
	if terms.bar != "" {
		return nil, RefusalOf(terms.bar.Admission())
	}
	if right := d.cfg.Guard.Current(); !right.Valid() {
		// A frozen app would take the request, and it could then go to no other node.
		waiting, cancel := context.WithDeadline(ctx, req.Arrived.Add(d.cfg.Limiter.Limits().Hold))
		defer cancel()
		if err := right.Await(waiting); err != nil {
			return nil, cmp.Or(ctx.Err(), error(RefusalOf(lifecycle.Elsewhere.Admission())))
		}
	}
	quiet := slices.Contains(terms.quietPaths, req.Path)
	if active != nil {
		if pass, open := active.door.TryEnter(quiet); open {
			return pass, nil
		}
	}
	if quiet {
		return nil, d.answerQuietly(ctx, c)
	}
	active = d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	pass, err := active.door.Enter(ctx, req.Arrived)
	if refusal, refused := errors.AsType[*admission.Refusal](err); refused && lifecycle.Denial(refusal.Reason).Known() {
		// The bar may have been lifted a moment ago. Any message makes the actor look.
		if _, err := d.inspect(ctx, active); err != nil {
			return nil, err
		}
		return active.door.Enter(ctx, req.Arrived)
	}
	return pass, err
}

// terms is what admission reads from the plan.
type terms struct {
	of         basis
	bar        lifecycle.Denial
	quietPaths []string
}

// basis is all that a bar depends on.
type basis struct {
	index          uint64
	right          *leaseguard.Lease
	ended, closing bool
}

// termsOf works them out once for each version of the state, if the host has a cell to keep them in.
func (d *Registry) termsOf(active *cell, s *state.State, c *claim.Claim) *terms {
	right := d.cfg.Guard.Current()
	now := basis{index: s.Meta().Index, right: right, ended: right.Ended(), closing: d.closing.Load()}
	if active != nil {
		if known := active.terms.Load(); known != nil && known.of == now {
			return known
		}
	}
	fresh := &terms{of: now, bar: d.Plan(s, c).Denial, quietPaths: QuietPaths(s, c)}
	if active != nil {
		active.terms.Store(fresh)
	}
	return fresh
}

func QuietPaths(s *state.State, c *claim.Claim) []string {
	if build, built := s.Installed(c); built {
		return build.Config.QuietPaths
	}
	return nil
}

// answerQuietly lets a monitor tell asleep from failed without waking the host.
func (d *Registry) answerQuietly(ctx context.Context, c *claim.Claim) error {
	status, err := d.status(ctx, c)
	if err != nil {
		return err
	}
	if status.State == lifecycle.Down {
		return RefusalOf(status.Admission())
	}
	return admission.ErrQuiet
}

func RefusalOf(decision lifecycle.Admission) *admission.Refusal {
	return &admission.Refusal{Reason: decision.Reason, RetryAfter: decision.RetryAfter}
}
