package wake

import (
	"context"
	"time"

	"torpor/internal/machine/wait"
)

const (
	// saveFrozen bounds the save that follows a freeze, and refreezeAfter is the pause after one that failed.
	saveFrozen    = 5 * time.Second
	refreezeAfter = 5 * time.Second
)

// Freeze pauses the processes of a run that serves, until the function that it returns is
// called or the run stops. Neither blocks: a request that comes before the thaw waits in the app's socket.
func (r *Run) Freeze() (thaw func() (thawed <-chan struct{})) {
	frozen, cancel := context.WithCancel(r.alive)
	r.freezes.Add(1)
	thawed := make(chan struct{})
	go func() {
		defer close(thawed)
		for r.stayFrozen(frozen) != nil && frozen.Err() == nil {
			_ = wait.Sleep(frozen, refreezeAfter) // the loop checks frozen
		}
	}()
	return func() <-chan struct{} {
		cancel()
		r.freezes.Add(1)
		return thawed
	}
}

// stayFrozen lets the app run on if its data cannot be saved, since the cause may be a lock that the app has taken.
func (r *Run) stayFrozen(frozen context.Context) error {
	if err := r.freezer.Freeze(frozen); err != nil {
		return err
	}
	defer func() {
		if err := r.freezer.Thaw(); err != nil {
			r.Log.Note("could not thaw the app: " + err.Error())
		}
	}()
	saving, cancel := context.WithTimeout(frozen, saveFrozen)
	defer cancel()
	if err := r.attached.Save(saving); err != nil {
		return err
	}
	<-frozen.Done()
	return nil
}
