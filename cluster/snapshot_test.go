package cluster

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// createAtOnce proposes each host twice, as different incarnations, and returns the errors in pairs.
func (m *member) createAtOnce(hosts int) [][2]error {
	errs := make([][2]error, hosts)
	var proposing sync.WaitGroup
	for i := range 2 * hosts {
		proposing.Go(func() {
			ref := state.HostRef{Name: fmt.Sprintf("h%d.test", i/2), Incarnation: fmt.Sprint("life", i)}
			_, errs[i/2][i%2] = m.Propose(m.ctx, state.CreateHost{Host: ref, App: "default/notes"})
		})
	}
	proposing.Wait()
	return errs
}

func TestCommandsThatAreAppliedTogetherEachGetTheirOwnOutcomeAndAreAllAnnounced(t *testing.T) {
	const hosts = 100
	m := founded(t)
	w := m.fsm.watchers.add()
	for i, pair := range m.createAtOnce(hosts) {
		c, _ := m.State().Claim(fmt.Sprintf("h%d.test", i))
		for side, err := range pair {
			if won := c.Incarnation == fmt.Sprint("life", 2*i+side); won && err != nil || !won && fault.CodeOf(err) != fault.Taken {
				t.Errorf("%s is %s, and proposer %d was told: %v", c.Name, c.Incarnation, side, err)
			}
		}
	}
	if changed := m.fsm.watchers.take(w).Hosts; len(changed) != hosts {
		t.Errorf("a watcher heard of %d hosts, want %d", len(changed), hosts)
	}
}

func TestSnapshotsGrowFurtherApartWithTheHostsAndTheLongerLogSurvivesARestart(t *testing.T) {
	const hosts = 100
	m := founded(t)
	m.stop()
	check(t, m.start(trailing))
	m.createAtOnce(hosts)
	m.raiseFences()
	// A snapshot that was taken unasked may have left nothing new, which makes this one fail.
	_ = m.raft.Snapshot().Error()
	for poll := time.Tick(10 * time.Millisecond); m.raft.ReloadableConfig().SnapshotThreshold != hosts/hostsPerEntry; <-poll {
		check(t, m.ctx.Err())
	}
	m.raiseFences()
	m.survivesARestart()
}
