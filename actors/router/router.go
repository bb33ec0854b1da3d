// Package router finds the node that holds a host, and calls the host's actor
// there. It has both ends of those calls.
package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"torpor/actors/host"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
	"torpor/internal/machine/ident"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

const (
	// lookAgainAfter is the pause before a node that did not answer is tried again.
	lookAgainAfter = 50 * time.Millisecond
	// homelessFor is how long requests wait for a region to have a node that can take their host.
	homelessFor = 10 * time.Second
)

// Router reaches a host's actor on whichever node has it. It reads the routes
// from this node's own copy of the claims.
type Router struct {
	cluster *cluster.Node
	peers   *rpc.Exchange
	mesh    *mesh.Mesh
	lobby   *admission.Limiter
	// local is nil on a node that is no worker.
	local *host.Registry

	seeking batch.Group[admission.Request, route]
	mu      sync.Mutex
	links   map[claim.Holder]*link
}

// New returns a node's router. Given a directory, it also lets other nodes reach that.
func New(node *cluster.Node, peers *rpc.Exchange, m *mesh.Mesh, lobby *admission.Limiter, local *host.Registry) *Router {
	r := &Router{cluster: node, peers: peers, mesh: m, lobby: lobby, local: local, links: map[claim.Holder]*link{}}
	if local != nil {
		r.serve()
	}
	return r
}

// route is where a request can be admitted now: over a link, or with none on this node.
type route struct {
	link   *link
	waited bool
}

// Admit implements edge.Hosts. It holds a request through any change of holder.
func (r *Router) Admit(ctx context.Context, req admission.Request) (*admission.Ticket, error) {
	for waited := false; ; waited = true {
		s := r.cluster.State()
		c, known := s.Resolve(req.Host)
		if known {
			// All of a host's names share one limit on waiting.
			req.Host = c.Name
		}
		if known && r.isLocal(c) {
			pass, err := r.local.Admit(ctx, s, c, req)
			if !r.worthSeeking(s, err) {
				if err == nil && waited {
					pass.MarkWaited()
				}
				return pass, err
			}
		}
		found, err := r.await(ctx, req, known && slices.Contains(host.QuietPaths(s, c), req.Path))
		if err != nil {
			return nil, err
		}
		if found.link != nil {
			pass, _ := found.link.door.TryEnter(true)
			if waited || found.waited {
				pass.MarkWaited()
			}
			return pass, nil
		}
	}
}

func (r *Router) isLocal(c *claim.Claim) bool {
	return r.local != nil && c.Holder == r.local.Holder()
}

// worthSeeking reports whether a refusal by this node may be out of date, or not the last word.
func (r *Router) worthSeeking(s *state.State, err error) bool {
	refusal, refused := errors.AsType[*admission.Refusal](err)
	if !refused {
		return false
	}
	bar := lifecycle.Denial(refusal.Reason)
	return bar == lifecycle.Elsewhere || bar.Known() && s.NodeCount() > 1
}

// await shares one search among the requests that wait for a host. It begins
// after they arrived, so none is sent to a node that had frozen by then.
func (r *Router) await(ctx context.Context, req admission.Request, quiet bool) (route, error) {
	key := admission.Request{Host: req.Host}
	if quiet {
		key.Path = req.Path
	}
	leave, err := r.lobby.Reserve(r.seeking.Callers(key))
	if err != nil {
		return route{}, err
	}
	defer leave()
	limit := r.lobby.Limits().Hold
	waiting, cancel := context.WithDeadline(ctx, req.Arrived.Add(limit))
	defer cancel()
	found, err := r.seeking.Next(waiting, key, func() (route, error) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return r.seek(ctx, key)
	})
	if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || err == nil && waiting.Err() != nil) {
		err = &admission.Refusal{Reason: admission.ReasonHoldTimeout, RetryAfter: time.Second}
	}
	return found, err
}

var errNotYet = errors.New("the host cannot be reached yet")

// seek returns once a node is ready to admit a request for the host.
func (r *Router) seek(ctx context.Context, req admission.Request) (route, error) {
	began := time.Now()
	for fresh, waited := false, false; ; {
		changed, s := r.cluster.Changed(), r.cluster.State()
		c, err := admissible(s, req.Host)
		if err != nil && !fresh {
			// The host may have been created, or opened, a moment ago.
			r.cluster.Freshen(ctx)
			fresh = true
			continue
		}
		var found route
		if err == nil {
			found, err = r.try(ctx, s, c, req, time.Since(began))
		}
		if !errors.Is(err, errNotYet) {
			found.waited = found.waited || waited
			return found, err
		}
		select {
		case <-changed:
		case <-time.After(lookAgainAfter):
		case <-ctx.Done():
			return route{}, ctx.Err()
		}
		if waited = true; r.seeking.Callers(req) == 0 {
			return route{}, context.Canceled
		}
	}
}

func admissible(s *state.State, name string) (*claim.Claim, error) {
	c, known := s.Resolve(name)
	if !known {
		return nil, admission.ErrUnknownHost
	}
	if bar, _ := s.Denial(c); bar != "" {
		return nil, host.RefusalOf(bar.Admission())
	}
	return c, nil
}

func (r *Router) try(ctx context.Context, s *state.State, c *claim.Claim, req admission.Request, waited time.Duration) (route, error) {
	node, _ := s.Node(c.Holder.Node)
	_, lost := s.Loss(c)
	switch {
	case (lost || node.Leaving) && req.Path != "":
		return route{}, admission.ErrQuiet
	case (lost || node.Leaving) && s.Wanting(c):
		if err := r.want(ctx, s, c); fault.CodeOf(err) == fault.Unavailable && waited > homelessFor {
			return route{}, &admission.Refusal{Reason: "no-node", RetryAfter: homelessFor}
		}
		return route{}, errNotYet
	case !s.Standing(c.Holder):
		return route{}, errNotYet
	case r.isLocal(c) && node.Leaving:
		// The host is about to have another holder, to which this node passes the request on.
		return route{}, errNotYet
	case r.isLocal(c):
		return route{}, r.localReady(s, c)
	}
	over := r.linkTo(node)
	asking, cancel := r.whileHeld(ctx, state.RefOf(c), c.Holder)
	defer cancel()
	answer, err := wakeCall.Call(asking, r.peers, node.ID, wakeAsk{Host: state.RefOf(c), Holder: c.Holder, Path: req.Path, Version: c.Version})
	switch bar := lifecycle.Denial(answer.Refusal); {
	case err != nil, bar == lifecycle.Elsewhere, bar == lifecycle.ShuttingDown:
		return route{}, errNotYet
	case answer.Refusal != "":
		return route{}, &admission.Refusal{Reason: answer.Refusal, RetryAfter: answer.RetryAfter}
	case answer.Quiet:
		return route{}, admission.ErrQuiet
	}
	return route{link: over, waited: answer.Waited}, nil
}

// whileHeld ends the wait for a holder that is fenced, or whose host has moved on: it may have frozen since.
func (r *Router) whileHeld(ctx context.Context, ref state.HostRef, by claim.Holder) (context.Context, context.CancelFunc) {
	return r.cluster.While(ctx, func(s *state.State) bool {
		c, gone := s.Find(ref)
		return s.Standing(by) && (gone != nil || c.Holder == by)
	})
}

func (r *Router) localReady(s *state.State, c *claim.Claim) error {
	switch bar := r.local.Plan(s, c).Denial; {
	case bar == "":
		return nil
	case bar != lifecycle.Elsewhere:
		return host.RefusalOf(bar.Admission())
	case r.local.Stalled():
		return &admission.Refusal{Reason: "node-fenced", RetryAfter: homelessFor}
	}
	return errNotYet
}

// want asks for a new holder. It tries the command on s first, so that waiting for a node writes nothing.
func (r *Router) want(ctx context.Context, s *state.State, c *claim.Claim) error {
	want := state.Want{Host: state.RefOf(c), ID: ident.New()}
	_, _, err := s.Apply(0, time.Now(), want)
	if err == nil {
		_, err = r.cluster.Propose(ctx, want)
	}
	return err
}
