package host

import (
	"cmp"
	"context"
	"errors"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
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
	if err := r.withoutApp(terms, req); err != nil {
		return nil, err
	}
	quiet := terms.build.Config.IsQuiet(req.Path)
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
	if cause := req.Summary(); active.cause.CompareAndSwap(nil, &cause) {
		defer active.cause.Store(nil)
	}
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
	of     basis
	denial lifecycle.Denial
	// build is the one that the host serves, or would start. It is never nil.
	build    *state.Build
	withheld bool
}

// basis is all that the terms of an awake host depend on.
type basis struct {
	index          uint64
	lease          *leaseguard.Lease
	ended, closing bool
	awake          *attempt
}

// termsOf computes the terms once for each version of the state, while the host is awake.
func (r *Registry) termsOf(active *entry, s *state.State, c *claim.Claim) *terms {
	lease := r.cfg.Guard.Current()
	now := basis{index: s.Meta().Index, lease: lease, ended: lease.Ended(), closing: r.closing.Load()}
	if active != nil {
		now.awake = active.awake.Load()
		if known := active.terms.Load(); known != nil && known.of == now {
			return known
		}
	}
	start := r.start(s, c)
	fresh := &terms{of: now, denial: r.planFor(s, c, start).Denial, build: cmp.Or(start.Build, &noBuild), withheld: start.Withheld}
	if now.awake != nil {
		if serving, known := s.Build(now.awake.build.Build); known {
			fresh.build, fresh.withheld = serving, false
		}
		active.terms.Store(fresh)
	}
	return fresh
}

// noBuild stands for the build of a host that has none.
var noBuild state.Build

// ConfigOf returns the configuration of the build that a host's next wake starts. The claim may be nil.
func ConfigOf(s *state.State, c *claim.Claim) *config.Config {
	if c == nil {
		return &noBuild.Config
	}
	build, _ := s.Installed(c)
	return &cmp.Or(build, &noBuild).Config
}

// withoutApp returns the answer to a request that needs no app, and nil for any other.
func (r *Registry) withoutApp(terms *terms, req admission.Request) error {
	cfg := &terms.build.Config
	switch {
	case req.NoWake:
		return admission.ErrQuiet
	case req.Method != "" && cfg.Denies(req.Path):
		return admission.ErrDenied
	}
	folder, name, static := cfg.StaticFile(req.Method, req.Path)
	if !static || req.NoFile || terms.withheld {
		return nil
	}
	return &admission.StaticFile{Build: terms.build.ID.Content(), Folder: folder, Name: name, Builds: r.cfg.StoreJobs}
}

// wakeCause names the request for which the host has just begun to wake, if it was for one.
func (a *hostActor) wakeCause() string {
	cause := a.entry.cause.Load()
	if cause == nil || len(a.askers) > 0 {
		return ""
	}
	return *cause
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

// IsOpen reports whether Admit would let a request through at once. It never waits or wakes, and is no activity.
func (r *Registry) IsOpen(s *state.State, c *claim.Claim) bool {
	active, found := r.find(c.Incarnation)
	if !found || r.termsOf(active, s, c).denial != "" || !r.cfg.Guard.Current().Valid() {
		return false
	}
	ticket, open := active.queue.TryEnter(true)
	if open {
		ticket.Leave()
	}
	return open
}
