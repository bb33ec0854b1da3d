package rollouts

import (
	"strconv"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestTheWatchdogRestartsAHungAppAndKeepsItsWrites(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1", "[watchdog]", `interval = "50ms"`, `timeout = "1s"`, "failures = 2"), ada)
	s.add(ada, "old")
	hung := s.Host(ada).PID
	s.SetSwitch(ada, "hang-"+rig.OwnPID(t, hung))
	s.AwaitHost(ada, "another process", func(h wire.Host) bool { return h.PID != 0 && h.PID != hung })
	op := s.awaitOp(ada, "watchdog", "done")
	rig.Equal(t, "what the watchdog did", op.Action+" for "+op.Cause, "restart for health")
	s.has(ada, "/rows", "old")
	rig.Contains(t, s.Run("logs", ada), "failed 2 probes of /ping in a row")
}

func TestTheWatchdogWaitsForPolicyAndGivesUpOnAHostThatRecoversOrIsStopped(t *testing.T) {
	const dee = "dee.localhost"
	s := openWith(t, lone(t), "app", watched("1"), ada, bob, cyd, dee)
	s.Run("maintenance", "set", "--health", "off")
	cure := s.sicken(bob)
	for _, host := range []string{ada, cyd, dee} {
		s.sicken(host)
	}
	for _, host := range []string{ada, bob, cyd, dee} {
		s.waits(s.awaitOp(host, "watchdog", "waiting"), "held", "the policy for health incidents is off", "only an operator")
	}
	rig.Equal(t, "the reason", s.Host(ada).Reason, "unhealthy")

	cure()
	s.Run("host", "stop", cyd)
	// An incident that policy holds is in nobody's way.
	s.Run("host", "restart", dee)
	rig.Contains(t, s.awaitOp(bob, "watchdog", "cancelled").Message, "incident has closed")
	rig.Contains(t, s.awaitOp(cyd, "watchdog", "cancelled").Message, "has stopped the host")
	rig.Contains(t, s.awaitOp(dee, "watchdog", "cancelled").Message, "incident has closed")
	s.started(ada, "1")

	s.Run("maintenance", "set", "--health", "on")
	s.awaitOp(ada, "watchdog", "done")
	s.awaitEmptyQueue()
	for host, starts := range map[string]string{ada: "1 1", bob: "1", cyd: "1", dee: "1 1"} {
		s.started(host, starts)
	}
	s.Get(cyd, "/").Refused(t, "stopped")
}

func TestAStopWinsOverARestartThatTheWatchdogHasBegun(t *testing.T) {
	s := openWith(t, lone(t), "app", watched("1"), ada)
	goOn := s.Failpoint("operation-begun", ada)
	s.sicken(ada)
	s.awaitOp(ada, "watchdog", "running")
	s.Run("host", "stop", ada, "--detach")
	goOn()
	s.awaitOp(ada, "manual", "done")
	s.awaitOp(ada, "watchdog", "cancelled")
	s.Get(ada, "/").Refused(t, "stopped")
	s.started(ada, "1")
}

func TestPastItsBudgetAHostIsDownUntilAStartOrANewBuild(t *testing.T) {
	s := openWith(t, lone(t), "app", watched("1"), ada, bob)
	s.Run("maintenance", "set", "--restart-budget", "1")
	s.add(ada, "old")
	exhaust := func(hosts ...string) {
		for _, action := range []string{"restart", "stop"} {
			before := map[string]int{}
			for _, host := range hosts {
				before[host] = len(s.ops(host, "watchdog"))
				s.sicken(host)
			}
			for _, host := range hosts {
				rig.Await(t, "an incident on "+host, func() bool { return len(s.ops(host, "watchdog")) > before[host] })
				rig.Equal(t, "what the watchdog did", s.awaitOp(host, "watchdog", "done").Action, action)
			}
		}
		for _, host := range hosts {
			rig.Equal(t, "the reason", s.AwaitState(host, "down").Reason, "restart-budget")
			s.Get(host, "/").Refused(t, "restart-budget")
			rig.Equal(t, "its processes", len(s.Processes(host)), 0)
		}
	}
	exhaust(ada, bob)
	s.Run("host", "start", ada)
	s.started(ada, "1 1 1")
	// The start has renewed its budget.
	exhaust(ada)

	broken := watched("2")
	broken.args = []string{"-exit=1"}
	s.deployFails(broken)
	s.Get(ada, "/").Refused(t, "restart-budget")
	s.deploy(watched("3"))
	for _, host := range []string{ada, bob} {
		s.serves(host, "3")
		rig.Await(t, "the build to pass", func() bool { return s.Host(host).GoodBuild == s.report().Rollout.Build })
		s.Run("host", "sleep", host)
		s.serves(host, "3")
	}
	s.has(ada, "/rows", "old")
}

func TestProbesNeitherKeepAHostAwakeNorWakeIt(t *testing.T) {
	drowsy := watched("1")
	drowsy.config[0] = `idle = "500ms"`
	s := openWith(t, lone(t), "app", drowsy, ada)
	endStream := s.stream(ada)
	rig.Await(t, "ten probes", func() bool {
		probes, err := strconv.Atoi(s.page(ada, "/probes"))
		return err == nil && probes >= 10
	})
	endStream()
	s.AwaitState(ada, "asleep")
	starts := len(s.Journal(ada))

	// The restart of another host shows that the watchdog has made its round since.
	witness := openWith(t, s.Node, "witness", watched("1"), bob)
	witness.sicken(bob)
	witness.awaitOp(bob, "watchdog", "done")
	rig.Equal(t, "the sleeper's starts", len(s.Journal(ada)), starts)
	rig.Equal(t, "its incidents", len(s.ops(ada, "watchdog")), 0)
}

func TestAHostThatARolloutLeftBehindHasDriftedAndIsSwappedWhenPolicyAllows(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	s.Run("maintenance", "set", "--drift", "off")
	check, goOn := s.write(bob), s.Failpoint("settling", ada)
	s.deploy(noted("2"), "--host", ada, "--detach")
	s.Run("op", "cancel", s.awaitOp(bob, "campaign", "waiting").ID)
	goOn()
	s.ends(wire.RolloutDone)
	op := s.awaitOp(bob, "watchdog", "waiting")
	s.waits(op, "held", "watchdog (drift)", "the policy for drift incidents is off")
	s.serves(bob, "1")

	s.Run("maintenance", "set", "--drift", "on")
	rig.Equal(t, "the operation that cured it", s.awaitOp(bob, "watchdog", "done").ID, op.ID)
	s.started(bob, "1 2")
	rig.Equal(t, "the incidents of the other host", len(s.ops(ada, "watchdog")), 0)
	check()
}
