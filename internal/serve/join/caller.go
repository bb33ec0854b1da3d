package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

const (
	dialTimeout = 3 * time.Second
	callTimeout = 30 * time.Second
)

// Caller reaches the join server at any of several addresses.
type Caller struct {
	Mesh      *mesh.Mesh
	Addresses []string
	// Pin is that of the cluster's certificate authority.
	Pin string
}

// Preview asks what joining would mean, and spends nothing.
func (c Caller) Preview(ctx context.Context, ask Ask) (Preview, error) {
	return call(ctx, c, previewCall, ask)
}

// Join makes the node a member, or gives a member a new certificate. It may be repeated.
func (c Caller) Join(ctx context.Context, ask Ask) (Welcome, error) {
	return call(ctx, c, joinCall, ask)
}

// Grant returns the certificates of a welcome.
func (w Welcome) Grant() mesh.Grant {
	return mesh.Grant{Certificate: w.Certificate, Authority: w.Authority, AuthorityKey: w.AuthorityKey}
}

func call[A any](ctx context.Context, c Caller, method rpc.Method[Ask, A], ask Ask) (answer A, err error) {
	var failures error
	for _, address := range c.Addresses {
		dialing, cancel := context.WithTimeout(ctx, dialTimeout)
		conn, err := c.Mesh.DialJoin(dialing, address, c.Pin)
		cancel()
		if err == nil {
			calling, cancel := context.WithTimeout(ctx, callTimeout)
			answer, err = method.CallOn(calling, conn, ask)
			cancel()
			// A control node that is cut off from the quorum does not have the last word.
			if !errors.Is(err, rpc.ErrNoAnswer) && fault.CodeOf(err) != fault.NoQuorum {
				return answer, err
			}
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", address, err))
	}
	return answer, fault.New(fault.Unavailable, "no control node answered; check that one is up, and that its --cluster port can be reached from here\n%w", failures)
}
