package process

import (
	"testing"
	"time"
)

func TestACgroupsCountersSayWhichLimitsWereHit(t *testing.T) {
	dir := t.TempDir()
	r := &Runtime{cgroups: subtree{controllers: map[string]bool{"pids": true, "cpu": true}}}
	tree := &Tree{rt: r, container: &cgroup{path: dir}}
	if tree.RefusedForks() != 0 || tree.Throttled() != 0 || tree.container.outOfMemory() {
		t.Error("a cgroup that is gone has hit a limit")
	}
	write(dir+"/pids.events", "max 7\n", 0o644)
	write(dir+"/cpu.stat", "usage_usec 900\nnr_periods 40\nnr_throttled 25\nthrottled_usec 123\n", 0o644)
	write(dir+"/memory.events", "max 3\noom 1\noom_kill 1\noom_group_kill 0\n", 0o644)
	if forks, throttled := tree.RefusedForks(), tree.Throttled(); forks != 7 || throttled != 2500*time.Millisecond || !tree.container.outOfMemory() {
		t.Errorf("got %d refused forks, %s throttled, out of memory %t", forks, throttled, tree.container.outOfMemory())
	}
}
