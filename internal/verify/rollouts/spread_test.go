package rollouts

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAGoodBuildReachesFiftyAwakeHostsOnThreeNodesUnderWritesInBothModes(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	c.Join("n2", "control,worker")
	c.Join("n3", "control,worker")
	var hosts []string
	for i := range 50 {
		hosts = append(hosts, fmt.Sprintf("h%02d.localhost", i))
	}
	s := open(t, c.Nodes[0], "app", hosts...)
	for _, member := range s.Members() {
		rig.Equal(t, member.Name+" has hosts", member.Hosts > 0, true)
	}
	var checks []func()
	for part := range slices.Chunk(hosts, 17) {
		checks = append(checks, s.write(part...))
	}
	for _, swap := range []string{"hold", "overlap"} {
		s.deploy(release{version: swap, swap: swap, settle: "200ms", migrate: []string{"CREATE TABLE by_" + swap + " (x)"}}, "--detach")
		done := s.ends(wire.RolloutDone)
		rig.Equal(t, "hosts that passed", done.Rollout.Swapped, len(hosts))
		for _, h := range done.Hosts {
			rig.Equal(t, "the builds of "+h.Name, [3]string{h.Installed, h.Serving, h.Good}, [3]string{done.Rollout.Build, done.Rollout.Build, done.Rollout.Build})
			s.serves(h.Name, swap)
		}
	}
	for _, check := range checks {
		check()
	}
	s.has(hosts[49], "/tables", "by_hold", "by_overlap", "rows")
	rig.Await(t, "the earlier build's process to end", func() bool { return len(s.Processes(hosts[0])) == 1 })
}

func TestAnOverlapHoldsNoRequestAndItsFailureLeavesTheOldProcessServing(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	pid, check := s.Host(ada).PID, s.write(ada)
	rig.Contains(t, s.deployFails(release{version: "2", swap: "overlap", args: []string{"-exit=1"}}), "release 2 gives up")
	rig.Equal(t, "the process", s.Host(ada).PID, pid)
	rig.Equal(t, "the book's swap", s.report().Book[0].Swap, "overlap")

	release3 := s.Failpoint("migrated", ada)
	s.deploy(release{version: "3", swap: "overlap"}, "--detach")
	s.AwaitFailpoint("migrated", ada)
	s.serves(ada, "1")
	release3()
	s.ends(wire.RolloutDone)
	s.serves(ada, "3")
	s.deploy(release{version: "4", swap: "overlap"})
	s.serves(ada, "4")
	check()
	s.Run("host", "sleep", ada)
	rig.Equal(t, "processes after the stop", len(s.Processes(ada)), 0)
}

func TestSleepersTryABuildAtTheirNextWakeAndTheFirstFailureStopsItsSpread(t *testing.T) {
	const dan = "dan.localhost"
	s := open(t, lone(t), "app", ada, bob, cyd, dan)
	for _, host := range []string{ada, bob, cyd, dan} {
		s.add(host, "old")
		s.Run("host", "sleep", host)
	}
	rollout := s.deploy(release{version: "2", migrate: []string{addTable}})
	rig.Equal(t, "hosts that passed", rollout.Swapped, 1)
	rig.Equal(t, "sleepers not yet tried", s.report().Untried, 3)
	sleeper := s.line(bob)
	rig.Equal(t, "a sleeper", [3]bool{sleeper.Installed == rollout.Build, sleeper.Good == rollout.Build, sleeper.Awake}, [3]bool{true, false, false})
	rig.Equal(t, "processes of a sleeper", len(s.Processes(bob)), 0)

	s.serves(bob, "2")
	rig.Await(t, "the build to pass on a sleeper", func() bool { return s.line(bob).Good == rollout.Build })
	s.SetSwitch(cyd, "fail-new")
	// The request that meets the failure is held, and answered by the old build on the old data.
	s.has(cyd, "/tables", "rows")
	s.has(cyd, "/rows", "old")
	entry := s.report().Book[0]
	rig.Equal(t, "the entry", [3]bool{entry.Host == cyd, entry.PromotedAt != nil, entry.HeldDown}, [3]bool{true, true, false})
	s.serves(dan, "1")
	rig.Equal(t, "the attempts of the host that failed and of one that the book keeps it from", [2]string{s.line(cyd).Attempt, s.line(dan).Attempt}, [2]string{"failed", ""})
	rig.Equal(t, "that one is shown as kept back", s.line(dan).Halted, true)
	s.Run("host", "restart", bob)
	s.serves(bob, "2")

	s.Run("host", "retry", dan, "--attempt", "2")
	s.serves(dan, "1")
	s.Run("host", "retry", dan, "--attempt", "1")
	s.serves(dan, "2")
	s.serves(cyd, "1")
}

func TestWithoutAQuorumASleeperWakesOnItsGoodBuild(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "control", "control")
	s := open(t, c.Join("worker", "worker,edge"), "app", ada, bob)
	s.Run("host", "sleep", bob)
	s.deploy(release{version: "2"})
	c.Nodes[0].Kill()
	s.serves(bob, "1")
	c.Nodes[0].Restart()
	s.Run("host", "restart", bob)
	s.serves(bob, "2")
}

func TestAPausedRolloutHoldsItsStepsAndTheQueueSaysWhy(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob, cyd)
	resume := s.Failpoint("settling", ada)
	s.deploy(release{version: "2"}, "--detach")
	blockers := func() (codes string) {
		for _, op := range rig.JSON[[]wire.Operation](s.Node, "op", "list") {
			codes += " " + op.Action + ":" + op.State
			if op.Blocker != nil {
				codes += ":" + op.Blocker.Code
			}
		}
		return codes
	}
	awaitQueue := func(want string) {
		t.Helper()
		rig.Await(t, "the queue to be"+want, func() bool { return blockers() == want })
	}
	awaitQueue(" rebuild:awaiting-health rebuild:waiting:canary rebuild:waiting:canary")
	rig.Equal(t, "the attempts", s.line(ada).Attempt+" "+s.line(bob).Attempt, "settling queued")

	s.Run("rollout", "pause", "app")
	resume()
	s.Run("host", "restart", bob, "--detach")
	awaitQueue(" rebuild:waiting:held rebuild:waiting:held restart:waiting:operation-conflict")
	ops := rig.JSON[[]wire.Operation](s.Node, "op", "list")
	rig.Contains(t, s.Run("op", "show", ops[2].ID), "operation "+ops[0].ID+" (rebuild, waiting) goes first")
	s.Call(http.MethodGet, ops[2].Blocker.Link, "").Is(t, http.StatusOK)
	s.Call(http.MethodGet, ops[0].Blocker.Link, "").Is(t, http.StatusOK)
	s.Run("op", "cancel", ops[1].ID)
	s.serves(bob, "1")

	s.Run("rollout", "resume", "app")
	rig.Equal(t, "skipped hosts", s.ends(wire.RolloutDone).Rollout.Skipped, 1)
	// The rollout leaves out the cancelled step. The watchdog finds that host at its next look, which may be at once.
	s.awaitOp(cyd, "campaign", "cancelled")
	s.awaitOp(cyd, "watchdog", "done")
	awaitQueue("")
	s.serves(bob, "2")
	s.serves(cyd, "2")
}

func TestAPinnedHostKeepsItsBuildThroughDeploys(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	first := s.Host(ada).Build
	s.deploy(release{version: "2"})
	s.Refuses("not-found", "host", "pin", ada, "0123456789")
	s.Run("host", "pin", ada, first[:8])
	s.serves(ada, "1")
	s.deploy(release{version: "3"})
	s.serves(ada, "1")
	s.serves(bob, "3")
	s.Run("host", "unpin", ada)
	s.serves(ada, "3")
}

func TestVariablesRollOutLikeBuildsAndAFailedChangeLeavesTheOldOnesActive(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob, cyd)
	s.Run("host", "sleep", cyd)
	s.Run("env", "set", "SUFFIX=a", "--app", "app")
	s.serves(ada, "1a")
	s.serves(bob, "1a")
	rig.Equal(t, "a sleeper's config is pending", s.Host(cyd).ConfigPending, true)
	s.serves(cyd, "1a")
	s.AwaitHost(cyd, "on its new variables", func(h wire.Host) bool { return !h.ConfigPending })

	rig.Contains(t, s.Refuses("deploy-failed", "env", "set", "BREAK=1", "--app", "app"), ada, "gives up")
	s.serves(ada, "1a")
	rig.Equal(t, "the config error", s.line(bob).ConfigError, "exited")
	s.Run("env", "unset", "BREAK", "--app", "app")
	rig.Equal(t, "the config is pending", s.Host(bob).ConfigPending, false)

	s.Run("env", "set", "SUFFIX=b", "--host", bob)
	s.serves(bob, "1b")
	booked := len(s.report().Book)
	s.Refuses("deploy-failed", "env", "set", "BREAK=1", "--host", bob)
	s.serves(bob, "1b")
	rig.Equal(t, "the host's config error", s.Host(bob).ConfigError, "exited")
	rig.Equal(t, "entries in the book", len(s.report().Book), booked)
	s.deploy(release{version: "2"})
	s.serves(bob, "2b")
}
