package operations

import (
	"context"
	"slices"
	"time"

	"torpor/actors/host"
	"torpor/actors/internal/commit"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

const checkEvery = time.Second

// watch opens and closes incidents, and queues periodic restarts, by what the nodes say of their awake hosts.
func (r runner) watch(ctx context.Context) error {
	before := r.cluster.State()
	found, silent := r.hosts.Examine(ctx, before.Maintenance().Policy.RestartAfter)
	for _, cmd := range slices.Concat(closed(before, found, silent), opened(before, found), periodic(before, found)) {
		if err := commit.UnlessMoot(ctx, r.cluster, cmd); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, checkEvery)
}

// opened judges by the state from before the nodes were asked, so that a symptom which a restart has since cured opens no incident.
func opened(before *state.State, found []host.Symptoms) (cmds []state.Command) {
	for _, seen := range found {
		for _, kind := range []string{upkeep.Health, upkeep.Drift} {
			if !shows(seen, kind) {
				continue
			}
			open := state.OpenIncident{Host: seen.Host, Kind: kind}
			if _, _, err := before.Apply(0, failpoint.Now(), open); err == nil {
				cmds = append(cmds, open)
			}
		}
	}
	return cmds
}

func shows(seen host.Symptoms, incident string) bool {
	return incident == upkeep.Health && seen.Unhealthy || incident == upkeep.Drift && seen.Drifted
}

func closed(before *state.State, found []host.Symptoms, silent []string) (cmds []state.Command) {
	for op := range before.LiveOperations() {
		kind, open := op.Incident()
		c, err := before.Find(state.HostOf(op))
		if !open || err != nil || slices.Contains(silent, c.Holder.Node) {
			continue
		}
		if !slices.ContainsFunc(found, func(seen host.Symptoms) bool {
			return seen.Host == state.RefOf(c) && shows(seen, kind)
		}) {
			cmds = append(cmds, state.CloseIncident{Operation: op.ID})
		}
	}
	return cmds
}
