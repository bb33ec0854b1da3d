package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/core/fault"
)

const (
	headerHops   = "Torpor-Hops"
	headerCaller = "Torpor-Caller"
	// maxHops ends a call that circles between nodes whose copies of the state differ.
	maxHops = 3
	// A peer that cannot be reached is located and dialled again until reachTimeout, which outlasts a failover.
	reachTimeout = 15 * time.Second
	retryPause   = 100 * time.Millisecond
	dialTimeout  = 5 * time.Second
)

// unreachableError is a failed dial. Nothing was sent, so the call may be retried.
type unreachableError struct{ error }

func isUnreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

// serveOrForward serves a call here, or on the node that the Backend names.
func (s *server) serveOrForward(ctx context.Context, x *exchange) error {
	where, hops := x.route.where(x), s.hops(x)
	// The first node has chosen this worker, and a second choice might differ.
	if where.Worker && hops > 0 {
		return s.serveHere(ctx, x)
	}
	dialCtx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	// Retry's own result is dropped: after a timeout it lacks the last attempt's error.
	var err error
	_, _ = backoff.Retry(dialCtx, func() (none, error) {
		err = s.tryOnce(ctx, dialCtx, x, where, hops)
		if isUnreachable(err) {
			return none{}, err
		}
		return none{}, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)))
	switch {
	case !isUnreachable(err):
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case where.Control:
		return fault.New(fault.NoQuorum, "no quorum: %w\nnothing was changed; start the control nodes that are down, and see: torpor node list", err)
	default:
		return fault.New(fault.Unavailable, "%w\nnothing was changed; see: torpor node list", err)
	}
}

func (s *server) tryOnce(ctx, dialCtx context.Context, x *exchange, where Place, hops int) error {
	// Cancelling this context lets the Backend stop watching the peer.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	peer, err := s.backend.Locate(ctx, where)
	switch {
	case err != nil:
		return err
	case peer == nil:
		return s.serveHere(ctx, x)
	case hops >= maxHops:
		return fault.New(fault.Unavailable, "the call was forwarded %d times, and would go on to the node %s: the nodes disagree on who serves it\nnothing was changed; try again", hops, peer.Name)
	}
	conn, err := dial(dialCtx, peer)
	if err != nil {
		return unreachableError{fmt.Errorf("the node %s cannot be reached: %w", peer.Name, err)}
	}
	return relay(ctx, x, peer, conn, peerRequest(ctx, x, hops+1, s.caller(x)))
}

func dial(ctx context.Context, peer *Peer) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(peer.Gone, cancel)()
	return peer.Dial(ctx)
}

// hops counts the nodes that have forwarded a call.
func (s *server) hops(x *exchange) int {
	if !s.opts.Forwarded {
		return 0
	}
	n, _ := strconv.Atoi(x.r.Header.Get(headerHops)) // none counts as zero
	return max(n, 0)
}

// caller returns the IP address from which a call reached its first node.
func (s *server) caller(x *exchange) string {
	if s.opts.Forwarded {
		return x.r.Header.Get(headerCaller)
	}
	address, _, _ := net.SplitHostPort(x.r.RemoteAddr) // a TCP peer has a port
	return address
}
