package operations

import (
	"context"
	"slices"
	"time"

	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
	"torpor/internal/system/failpoint"
)

const (
	lookEvery = time.Second
	// searchEvery is the pause after a search of all hosts that found no long sleeper.
	searchEvery = 30 * time.Second
)

// watch opens and closes incidents, and queues periodic restarts, by what the nodes say of their awake hosts.
func (r runner) watch(ctx context.Context) error {
	before := r.cluster.State()
	m := before.Maintenance()
	found, silent := r.hosts.Examine(ctx, m.Policy.RestartAfter)
	for _, cmd := range append(closed(before, found, silent), opened(before, found)...) {
		if _, err := r.cluster.Propose(ctx, cmd); err != nil && fault.CodeOf(err) != fault.Stale && fault.CodeOf(err) != fault.NotFound {
			return err
		}
	}
	return supervise.Sleep(ctx, lookEvery)
}

// opened judges by the state from before the nodes were asked, so that no symptom is older than its cure.
func opened(before *state.State, found []host.Symptoms) (cmds []state.Command) {
	now, m := failpoint.Now(), before.Maintenance()
	var old []state.HostRef
	for _, seen := range found {
		for kind, present := range map[string]bool{upkeep.Health: seen.Unhealthy, upkeep.Drift: seen.Drifted} {
			open := state.OpenIncident{Host: seen.Host, Kind: kind}
			if _, _, err := before.Apply(0, now, open); present && err == nil {
				cmds = append(cmds, open)
			}
		}
		if seen.Old && m.Policy.OfJob(upkeep.Periodic, m.Open()) == (upkeep.Hold{}) {
			old = append(old, seen.Host)
		}
	}
	if old = before.Restartable(old, now); len(old) > 0 {
		cmds = append(cmds, state.Maintain{Hosts: old, Action: queue.Restart, Job: upkeep.Periodic})
	}
	return cmds
}

func closed(before *state.State, found []host.Symptoms, silent []string) (cmds []state.Command) {
	for op := range before.LiveOperations() {
		kind, open := op.Incident()
		c, err := before.Find(state.HostRef{Name: op.Host, Incarnation: op.Incarnation})
		if !open || err != nil || slices.Contains(silent, c.Holder.Node) {
			continue
		}
		if !slices.ContainsFunc(found, func(seen host.Symptoms) bool {
			return seen.Host == state.RefOf(c) && (kind == upkeep.Health && seen.Unhealthy || kind == upkeep.Drift && seen.Drifted)
		}) {
			cmds = append(cmds, state.CloseIncident{Operation: op.ID})
		}
	}
	return cmds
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
	return supervise.Sleep(ctx, lookEvery)
}

// update queues the next few long sleepers.
func (r runner) update(ctx context.Context) error {
	now := r.cluster.State()
	hosts, room := now.LongSleepers(failpoint.Now())
	if len(hosts) > 0 {
		_, err := r.cluster.Propose(ctx, state.Maintain{Hosts: hosts, Action: queue.Rebuild, Job: upkeep.Update})
		return err
	}
	// The search reads every claim, so on a large cluster it is seldom repeated.
	pause := min(lookEvery+time.Duration(now.HostCount())*time.Millisecond, searchEvery)
	if !room {
		pause = lookEvery
	}
	return supervise.Sleep(ctx, pause)
}
