package wake

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/lifecycle"
)

// turns holds a value for each host that may yet start beside those that are starting.
type turns chan struct{}

func newTurns(count int) turns {
	t := make(turns, count)
	for range count {
		t.giveBack()
	}
	return t
}

func (t turns) giveBack() { t <- struct{}{} }

func (t turns) taken() int { return cap(t) - len(t) }

// awaitTurn waits for a seat, and then takes a turn to start.
func (r *Run) awaitTurn(ctx context.Context) error {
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
	return await(r.turns, "--max-wakes")
}
