package wake

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
)

// startSlots has one value for each host that may yet start beside those that are starting.
type startSlots chan struct{}

func newStartSlots(count int) startSlots {
	s := make(startSlots, count)
	for range count {
		s.release()
	}
	return s
}

func (s startSlots) release() { s <- struct{}{} }

func (s startSlots) taken() int { return cap(s) - len(s) }

// awaitSlots waits until the node has capacity for the host, and then takes a start slot.
func (r *Run) awaitSlots(ctx context.Context) error {
	deadline := time.Now().Add(r.spec.SlotTimeout)
	await := func(ready <-chan struct{}, limit string) error {
		select {
		case <-ready:
			return nil
		default:
		}
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(deadline)):
			return lifecycle.Failure{Reason: lifecycle.TooManyAwake, Message: fmt.Sprintf("after %s the node is still at %s", r.spec.SlotTimeout, limit)}
		}
	}
	if err := await(r.spec.SlotGranted, "--max-awake or --max-memory, with no idle host to put to sleep"); err != nil {
		return err
	}
	return await(r.startSlots, "--max-wakes")
}
