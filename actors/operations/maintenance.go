package operations

import (
	"context"
	"time"

	"torpor/actors/host"
	"torpor/actors/internal/commit"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

// searchEvery is the pause after a search of all hosts that found no long sleeper.
const searchEvery = 30 * time.Second

// periodic returns the command that restarts the hosts that have been awake too long, if it is due.
func periodic(before *state.State, found []host.Symptoms) []state.Command {
	if m := before.Maintenance(); m.Policy.OfJob(upkeep.Periodic, m.Open()) != (upkeep.Veto{}) {
		return nil
	}
	var old []state.HostRef
	for _, seen := range found {
		if seen.Old {
			old = append(old, seen.Host)
		}
	}
	old = before.Restartable(old, failpoint.Now())
	if len(old) == 0 {
		return nil
	}
	return []state.Command{state.Maintain{Hosts: old, Action: queue.Restart, Job: upkeep.Periodic}}
}

// keepWindow notes when a maintenance window opens or closes.
func (r runner) keepWindow(ctx context.Context) error {
	m := r.cluster.State().Maintenance()
	until, err := m.Policy.OpenUntil(failpoint.Now())
	if err == nil && !until.Equal(m.OpenUntil) {
		_, err = r.cluster.Propose(ctx, state.NoteWindow{Revision: m.Revision, OpenUntil: until})
	}
	if err != nil {
		return err
	}
	return wait.Sleep(ctx, checkEvery)
}

// update queues the next few long sleepers.
func (r runner) update(ctx context.Context) error {
	now := r.cluster.State()
	hosts, hasSlots := now.LongSleepers(failpoint.Now())
	if len(hosts) > 0 {
		return commit.Do(ctx, r.cluster, state.Maintain{Hosts: hosts, Action: queue.Swap, Job: upkeep.Update})
	}
	// The search reads every claim, so on a large cluster it is seldom repeated.
	pause := min(checkEvery+time.Duration(now.HostCount())*time.Millisecond, searchEvery)
	if !hasSlots {
		pause = checkEvery
	}
	return wait.Sleep(ctx, pause)
}
