package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

const (
	// repeatFor outlasts an election.
	repeatFor   = 10 * time.Second
	repeatPause = 200 * time.Millisecond
)

// CreateHostOnce creates a host though the leader dies meanwhile: it repeats
// the call with one idempotency key, so that it is not refused by its own first try.
func (c *Client) CreateHostOnce(ctx context.Context, req wire.CreateHost, timeout time.Duration) (wire.Host, error) {
	key, since, interrupted := rand.Text(), time.Now(), false
	deadline := since.Add(cmp.Or(timeout, wire.DefaultTimeout))
	for {
		host, err := c.CreateHost(ctx, req, key, timeout)
		code := fault.CodeOf(err)
		if code != fault.Unavailable && code != fault.NoQuorum || !interrupted && foundNoNode(err) {
			return host, err
		}
		// A node that answers no-quorum has waited for a leader already, and that time counts.
		if code == fault.Unavailable && !interrupted {
			since, interrupted = time.Now(), true
		}
		select {
		case <-time.After(repeatPause):
		case <-ctx.Done():
			return host, ctx.Err()
		}
		if timeout = time.Until(deadline).Round(time.Millisecond); timeout > 0 && time.Since(since) < repeatFor {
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
	return isDial(err) || adviceOnTLS(err) != "" || errors.Is(err, errNotTheAPI)
}
