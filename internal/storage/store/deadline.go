package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	callLimit = time.Minute
	// slowestRate, in bytes a second, stretches the limit for a large object.
	slowestRate = 64 << 10
)

var (
	errClosed  = errors.New("the store is closed")
	errTooSlow = fmt.Errorf("the store did not finish in time: %w", context.DeadlineExceeded)
)

func putLimit(size int) time.Duration {
	return callLimit + time.Duration(size/slowestRate)*time.Second
}

func withLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, errTooSlow)
}

// ended says why ctx is over, in an error that also matches ctx.Err. It is nil
// while ctx lives.
func ended(ctx context.Context) error {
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
