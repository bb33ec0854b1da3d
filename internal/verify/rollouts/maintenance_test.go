package rollouts

import (
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func (s site) maintain(flags ...string) []wire.Operation {
	s.t.Helper()
	return rig.JSON[wire.MaintenanceJobs](s.Node, append([]string{"maintenance", "run"}, flags...)...).Operations
}

func TestAMaintenanceRunRestartsTheAwakeHostsOnceItsSwitchIsOnAndWithinItsLimit(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob, cyd)
	s.Run("host", "sleep", cyd)
	check := s.write(ada, bob)
	s.Run("maintenance", "set", "--enabled", "off", "--concurrency", "1")
	jobs := s.maintain("--app", "app")
	rig.Equal(t, "the jobs", len(jobs), 2)
	rig.Equal(t, "the job of a repeat", s.maintain("--all")[0].ID, jobs[0].ID)
	s.waits(jobs[0], "held", "maintenance is off", "only an operator")

	goOn := s.Failpoint("operation-begun", ada)
	s.Run("maintenance", "set", "--enabled", "on")
	s.awaitOp(ada, "maintenance", "running")
	s.waits(jobs[1], "concurrency", "the limit")
	goOn()
	s.awaitEmptyQueue()
	rig.Equal(t, "the restart of a sleeper", s.maintain("--host", cyd)[0].State, "cancelled")
	for host, starts := range map[string]string{ada: "1 1", bob: "1 1", cyd: "1"} {
		s.started(host, starts)
	}
	check()
}

func TestWorkWaitsForAWindowInItsTimeZoneAndThePolicyOutlivesARestart(t *testing.T) {
	s := openWith(t, lone(t), "app", watched("1"), ada, bob)
	// The failpoint below moves the node's clock by an hour, into the middle of this.
	from := time.Now().In(time.FixedZone("India", 330*60)).Add(30 * time.Minute)
	window := from.Format("Mon 15:04-") + from.Add(time.Hour).Format("15:04")
	s.Run("maintenance", "set", "--window", window, "--timezone", "Asia/Kolkata", "--health", "window")
	s.Shutdown()
	s.Restart()
	rig.Contains(t, s.Run("maintenance", "show"), "Asia/Kolkata", "closed until")
	s.serves(ada, "1")
	s.serves(bob, "1")
	s.sicken(bob)
	for _, op := range []wire.Operation{s.maintain("--host", ada)[0], s.awaitOp(bob, "watchdog", "waiting")} {
		s.waits(op, "held", "outside the maintenance window", "clears by itself")
	}

	backToNow := s.Failpoint("clock-ahead", "node")
	s.awaitOp(ada, "maintenance", "done")
	s.awaitOp(bob, "watchdog", "done")
	rig.Contains(t, s.Run("maintenance", "show"), "open until")
	backToNow()
	rig.Await(t, "the window to close", func() bool { return !rig.JSON[wire.Maintenance](s.Node, "maintenance", "show").Open })
	s.waits(s.maintain("--host", ada)[0], "held", "outside the maintenance window")
	s.Run("maintenance", "set", "--window", "any")
	s.awaitOp(ada, "maintenance", "done")
	s.started(ada, "1 1 1 1")
}

func TestAPeriodicRestartReachesHostsInUseAndKeepsNoneAwake(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	s.Run("host", "sleep", bob)
	s.Run("maintenance", "set", "--restart-after", "1ms")
	rig.Equal(t, "the job", s.awaitOp(ada, "maintenance", "done").Cause, "periodic")
	s.started(bob, "1")

	// No client has come since, so it is left to fall asleep while another host has its turn.
	s.serves(bob, "1")
	s.awaitOp(bob, "maintenance", "done")
	rig.Equal(t, "the jobs of the unused host", len(s.ops(ada, "maintenance")), 1)
	s.started(ada, "1 1")
}

func TestLongSleepersAreBroughtUpToTheirAppsBuildByHandOrByPolicy(t *testing.T) {
	const dee = "dee.localhost"
	s := openWith(t, lone(t), "app", noted("1"), ada, bob, cyd, dee)
	for _, host := range []string{bob, cyd, dee} {
		s.add(host, "old")
		s.Run("host", "sleep", host)
	}
	s.Run("rollout", "hold", "app", "--host", dee)
	next := noted("2")
	next.migrate = []string{"INSERT INTO rows VALUES ('migrated')"}
	build := s.deploy(next).Build
	s.Run("maintenance", "set", "--updates", "on", "--update-after", "30m")
	rig.Equal(t, "the update by hand", s.maintain("--host", bob, "--update")[0].State, "done")
	s.started(cyd, "1")

	s.Failpoint("clock-ahead", "node")
	rig.Equal(t, "the job", s.awaitOp(cyd, "maintenance", "done").Cause, "update")
	for _, host := range []string{bob, cyd} {
		rig.Equal(t, "the good build of "+host, s.Host(host).GoodBuild, build)
		s.has(host, "/rows", "old", "migrated")
	}
	rig.Contains(t, s.Run("maintenance", "run", "--all", "--update"), "No host needs")
	s.started(dee, "1")
}

func TestABadPolicyIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	n := lone(t)
	before := n.Run("maintenance", "show")
	for flag, cause := range map[string]string{
		"--window=noon": "is not a window", "--timezone=Mars/Olympus": "Mars/Olympus", "--health=maybe": "on, window or off",
		"--concurrency=0": "at least 1", "--restart-budget=-1": "from 0 to", "--restart-after=soon": "restart_after", "--budget-period=0s": "above zero",
	} {
		rig.Contains(t, n.Refuses("invalid", "maintenance", "set", "--enabled=off", flag), cause)
	}
	rig.Equal(t, "the policy", n.Run("maintenance", "show"), before)
}
