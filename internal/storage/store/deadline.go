package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	callTimeout = time.Minute
	// slowestRate, in bytes a second, stretches the limit for a large object.
	slowestRate = 64 << 10
)

var (
	errClosed  = errors.New("the store is closed")
	errTooSlow = fmt.Errorf("the store did not finish in time: %w", context.DeadlineExceeded)
)

func putTimeout(size int) time.Duration {
	return callTimeout + time.Duration(size/slowestRate)*time.Second
}

func withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, errTooSlow)
}

// contextError returns why ctx has ended, as an error that also matches ctx.Err, or nil
// if ctx has not ended.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
