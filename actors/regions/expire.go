package regions

import (
	"context"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/storejobs"
)

const expireEvery = time.Minute

// expirer ends the remains of one region. One job at a time uses it. A new leader
// starts with a new one, which only repeats an erasure and delays the forgetting.
type expirer struct {
	driver
	uptimes state.Uptimes
	// erased has the incarnations that are gone from the store, and wait to be forgotten.
	erased map[string]bool
}

func (e *expirer) expire(ctx context.Context, region state.Region) error {
	current, now, sure := e.cluster.State(), time.Now(), e.sureTime()
	e.uptimes = current.Uptimes(e.uptimes, now)
	for remains := range current.Remains() {
		if remains.Region != region.Name || sure.Before(remains.Until) {
			continue
		}
		incarnation := remains.Host.Incarnation
		if !e.erased[incarnation] {
			if err := e.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Expire, Region: region.Name, Host: remains.Host}); err != nil {
				return err
			}
			e.erased[incarnation] = true
		}
		if !current.MayForget(remains, e.uptimes, now) {
			continue
		}
		if _, err := e.cluster.Propose(ctx, state.Forget{Incarnation: incarnation}); err != nil {
			return err
		}
		delete(e.erased, incarnation)
	}
	return wait.Sleep(ctx, expireEvery)
}
