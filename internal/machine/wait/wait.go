// Package wait has the pauses that a context or a signal can cut short. A retry
// with a growing pause is a call of the backoff library instead.
package wait

import (
	"context"
	"time"
)

// Sleep waits for span, or returns the error of ctx.
func Sleep(ctx context.Context, span time.Duration) error {
	return For(ctx, nil, span)
}

// For waits until signal is ready or span has passed, or returns the error of ctx.
func For(ctx context.Context, signal <-chan struct{}, span time.Duration) error {
	select {
	case <-signal:
	case <-time.After(span):
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// Signal sends a value on a channel, unless that would block.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
