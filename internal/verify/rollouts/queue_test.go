package rollouts

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestABetaARolloutARestartAndAJobOnOneHostRunInRankOrderAndEachWaitIsExplained(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	check, endStream := s.write(ada), s.stream(ada)
	s.startBeta(noted("2"), ada, "--detach")
	// The rest arrive in the reverse of their ranks, so that age cannot explain their order.
	s.Run("maintenance", "run", "--host", ada, "--detach")
	s.Run("host", "restart", ada, "--detach")
	rig.Equal(t, "the steps that the rollout left waiting", s.deploy(noted("3")).Parked, 1)
	s.serves(bob, "3")
	beta, rollout := s.awaitOp(ada, "beta", "waiting"), s.awaitOp(ada, "campaign", "waiting")
	restart, job := s.awaitOp(ada, "manual", "waiting"), s.awaitOp(ada, "maintenance", "waiting")
	s.waits(beta, "awaiting-empty", "stream in flight", "clears by itself")
	for rank, op := range []wire.Operation{beta, rollout, restart, job} {
		rig.Equal(t, "the rank of "+op.Sources[0], op.Rank, rank)
		if rank > 0 {
			s.waitsBehind(op, beta)
		}
	}
	s.started(ada, "1")

	endStream()
	s.awaitBeta(wire.BetaReady)
	s.waits(rollout, "beta-work", "promoted or cancelled", "only an operator")
	s.waitsBehind(restart, rollout)
	s.waitsBehind(job, rollout)
	s.started(ada, "1 2")
	rig.Contains(t, s.Refuses("conflict", "beta", "promote", "app"), "a deploy since the beta began")

	resume := s.Failpoint("settling", ada)
	s.Run("beta", "cancel", "app")
	s.awaitOp(ada, "campaign", "awaiting-health")
	s.waitsBehind(restart, rollout)
	before := strings.Join(s.Journal(ada), " ")
	goOn := s.Failpoint("operation-begun", ada)
	resume()
	s.awaitOp(ada, "manual", "running")
	s.waitsBehind(job, restart)
	goOn()
	var ended []wire.Operation
	for _, source := range []string{"beta", "campaign", "manual", "maintenance"} {
		ended = append(ended, s.awaitOp(ada, source, "done"))
	}
	rig.Equal(t, "they ended by rank", slices.IsSortedFunc(ended, func(a, b wire.Operation) int { return a.EndedAt.Compare(*b.EndedAt) }), true)
	s.started(ada, before+" 3 3")
	check()
}

func TestAHostThatHangsInItsStopDelaysNoOtherHostsOperation(t *testing.T) {
	slow := func(version string) release {
		r := noted(version, `stop_timeout = "5m"`, "[watchdog]", `interval = "50ms"`, `timeout = "1m"`)
		r.args = append(r.args, "-slow-stop")
		return r
	}
	s := openWith(t, lone(t), "app", slow("1"), ada, bob, cyd)
	letGo := s.SetSwitch(ada, "hold-stop")
	s.Run("host", "restart", ada, "--detach")
	rig.Await(t, "the stop to hang", func() bool { return s.Count(ada, "hanging") == 1 })

	s.Run("host", "restart", bob)
	s.Run("maintenance", "run", "--host", bob)
	s.sicken(bob)
	s.awaitOp(bob, "watchdog", "done")
	s.startBeta(slow("2"), bob)
	s.Run("beta", "promote", "app", "--detach")
	s.awaitOp(cyd, "campaign", "done")
	s.Run("host", "stop", bob)
	s.Run("host", "start", bob)
	s.started(bob, "1 1 1 1 2 2")
	s.started(cyd, "1 2")
	s.started(ada, "1 hanging")
	s.awaitOp(ada, "manual", "running")

	letGo()
	s.awaitOp(ada, "manual", "done")
	s.ends(wire.RolloutDone)
	s.awaitServing(ada, "2")
}

// occupy keeps a restart running on a host until goOn is called, so that the host's other operations wait.
func (s site) occupy(host string) (goOn func()) {
	s.t.Helper()
	goOn = s.Failpoint("operation-begun", host)
	s.Run("host", "restart", host, "--detach")
	s.awaitOp(host, "manual", "running")
	return goOn
}

func TestAnotherHostTakesThePlaceOfACanaryThatIsCancelled(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	goOn := s.occupy(ada)
	s.deploy(noted("2"), "--host", ada, "--detach")
	canary := s.awaitOp(ada, "campaign", "waiting")
	s.waits(s.awaitOp(bob, "campaign", "waiting"), "canary", "goes first")
	s.Run("op", "cancel", canary.ID)
	s.awaitOp(bob, "campaign", "done")
	goOn()
	s.ends(wire.RolloutDone)
	s.serves(bob, "2")
}

func TestCancellingTheOnlyCanaryFailsTheDeploy(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	s.add(ada, "old")
	goOn, args := s.occupy(ada), s.deployArgs(noted("2"), nil)
	deploy := rig.Background(func() rig.Result { return s.Try(args...) })
	s.Run("op", "cancel", s.awaitOp(ada, "campaign", "waiting").ID)
	rig.Contains(t, deploy().Exits(t, 1).Text(), "an operator cancelled it")
	goOn()
	s.awaitOp(ada, "manual", "done")
	rig.Equal(t, "the failure book's entries", len(s.ends(wire.RolloutFailed).Book), 0)
	s.create(bob, "")
	s.serves(bob, "1")
	s.serves(ada, "1")
	s.has(ada, "/rows", "old")
	s.deploy(noted("2"))
	s.serves(ada, "2")
}

func TestARestartCanBeCancelledUntilItBeginsButNeverAStopOrAStart(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	goOn := s.occupy(ada)
	rig.Contains(t, s.Refuses("conflict", "op", "cancel", s.awaitOp(ada, "manual", "running").ID), "the restart of "+ada+" has already begun")
	restart := rig.Background(func() rig.Result { return s.Try("host", "restart", ada) })
	op := s.awaitOp(ada, "manual", "waiting")
	for range 2 {
		rig.Contains(t, s.Run("op", "cancel", op.ID), "Cancelled the restart")
	}
	rig.Contains(t, restart().Exits(t, 1).Text(), "an operator cancelled the restart")
	goOn()
	rig.Await(t, "the first restart to end", func() bool { return s.ops(ada, "manual")[0].State == "done" })
	s.started(ada, "1 1")

	for _, action := range []string{"stop", "start"} {
		goOn = s.Failpoint("operation-begun", ada)
		s.Run("host", action, ada, "--detach")
		op = s.awaitOp(ada, "manual", "running")
		rig.Contains(t, s.Refuses("conflict", "op", "cancel", op.ID), "took effect when it was asked for")
		goOn()
		s.awaitOp(ada, "manual", "done")
		rig.Equal(t, "it is stopped after a "+action, s.Host(ada).Stopped, action == "stop")
	}
	rig.Contains(t, s.Refuses("stale", "op", "cancel", op.ID), "done already")
	s.Refuses("not-found", "op", "cancel", "999")
	s.Refuses("invalid", "op", "show", "first")
}
