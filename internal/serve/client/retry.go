package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/wait"
	"torpor/internal/serve/wire"
)

const (
	// retryTimeout outlasts an election.
	retryTimeout = 10 * time.Second
	retryPause   = 200 * time.Millisecond
)

// CreateHostOnce creates a host even if the leader dies meanwhile. Every attempt has
// the same idempotency key, so a retry is not refused because an earlier attempt succeeded.
func (c *Client) CreateHostOnce(ctx context.Context, req wire.CreateHost, timeout time.Duration) (wire.Host, error) {
	key, since, interrupted := rand.Text(), time.Now(), false
	deadline := since.Add(cmp.Or(timeout, wire.DefaultTimeout))
	for {
		host, err := c.CreateHost(ctx, req, key, timeout)
		code := fault.CodeOf(err)
		transient := code == fault.Unavailable || code == fault.NoQuorum
		wrongAddress := !interrupted && foundNoNode(err)
		if !transient || wrongAddress {
			return host, err
		}
		// A node that answers no-quorum has waited for a leader already, and that time counts.
		if code == fault.Unavailable && !interrupted {
			since, interrupted = time.Now(), true
		}
		if err := wait.Sleep(ctx, retryPause); err != nil {
			return host, err
		}
		timeout = time.Until(deadline).Round(time.Millisecond)
		if timeout > 0 && time.Since(since) < retryTimeout {
			continue
		}
		if interrupted {
			err = fmt.Errorf("%w\nan earlier try may have created the host; see: torpor host show %s", err, req.Name)
		}
		return host, err
	}
}

// foundNoNode reports whether a call failed as it does at a wrong address.
func foundNoNode(err error) bool {
	return isDial(err) || tlsAdvice(err) != "" || errors.Is(err, errNotTheAPI)
}
