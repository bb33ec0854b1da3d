package rollouts

import (
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestABetaSoaksPassesItsTestOnEachHostAndIsPromotedWithNoWriteLost(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob, cyd)
	s.Run("host", "sleep", bob)
	check := s.write(ada, cyd)
	next := noted("2")
	next.migrate = []string{addTable}
	b := s.startBeta(next, ada+", "+bob, "--soak", "300ms", "--test", `test -x ./app && echo tested >> "$DATA_DIR/journal"`)
	rig.Equal(t, "the beta and its plan", b.State+" "+b.Plan.State, "ready-to-promote passed")
	s.serves(cyd, "1")
	s.Run("host", "sleep", bob)
	s.serves(bob, "2")

	s.Run("beta", "promote", "app")
	s.awaitBeta(wire.BetaPromoted)
	for host, starts := range map[string]string{ada: "1 2 tested", bob: "1 2 tested 2", cyd: "1 2"} {
		s.started(host, starts)
		s.has(host, "/tables", "extra", "rows")
	}
	rig.Contains(t, s.Refuses("conflict", "beta", "cancel", "app"), "rollout rollback")
	check()

	s.Run("rollout", "rollback", "app", "--keep-data")
	for _, host := range []string{ada, bob, cyd} {
		s.serves(host, "1")
	}
}

func TestABetaWhoseTestFailsShowsItsOutputAndIsCancelledWithNoWriteLost(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	check := s.write(ada)
	told := s.Refuses("deploy-failed", s.betaArgs(noted("2"), ada, "--test", "echo the sums are wrong; exit 3")...)
	rig.Contains(t, told, ada, "the sums are wrong", "torpor beta cancel app")
	rig.Equal(t, "the reason", s.awaitBeta(wire.BetaFailed).Reason, "test-failed")
	s.Refuses("stale", "beta", "promote", "app")
	s.serves(ada, "2")

	s.Run("beta", "cancel", "app")
	s.serves(ada, "1")
	s.started(bob, "1")
	check()
}

func TestABetaWhoseBuildDoesNotStartIsUndoneAndFailsNoRequest(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	check := s.write(ada)
	broken := release{version: "2", args: []string{"-exit=1"}, migrate: []string{addTable}}
	rig.Contains(t, s.Refuses("deploy-failed", s.betaArgs(broken, ada)...), "release 2 gives up")
	s.serves(ada, "1")
	s.has(ada, "/tables", "rows")
	check()
	s.Run("beta", "cancel", "app")
	s.awaitEmptyQueue()
}

func TestAPausedBetaSwapsNoHostAndHaltsItsSoak(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	endStream := s.stream(ada)
	s.startBeta(noted("2"), ada, "--soak", "30m", "--detach")
	s.Run("beta", "pause", "app")
	endStream()
	s.Run("host", "sleep", ada)
	s.serves(ada, "1")
	s.waits(s.awaitOp(ada, "beta", "waiting"), "held", "torpor beta resume app")

	s.Run("beta", "resume", "app")
	s.awaitOp(ada, "beta", "done")
	rig.Equal(t, "the soak runs", s.awaitBeta(wire.BetaRunning).Plan.SoakEnds != nil, true)
	s.Refuses("conflict", "beta", "promote", "app")
	rig.Equal(t, "the paused plan", rig.JSON[wire.Beta](s.Node, "beta", "pause", "app").Plan.State, "paused")
	backToNow := s.Failpoint("clock-ahead", "node")
	resumed := rig.JSON[wire.Beta](s.Node, "beta", "resume", "app")
	rig.Equal(t, "the hour's pause is no part of the soak", resumed.Plan.SoakEnds.Sub(resumed.StartedAt).Minutes() > 80, true)
	backToNow()
}

func TestABetaPassesWhenTheTimeOfALongSoakHasGoneBy(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	rig.Contains(t, s.Run(s.betaArgs(noted("2"), ada, "--soak", "30m")...), "soaks until")
	s.Failpoint("clock-ahead", "node")
	s.awaitBeta(wire.BetaReady)
}

func TestACrashOrFailedProbesDuringTheSoakFailTheBeta(t *testing.T) {
	for reason, harm := range map[string]func(site){
		"crashed":   func(s site) { rig.Must(s.t, syscall.Kill(s.Host(ada).PID, syscall.SIGKILL)) },
		"unhealthy": func(s site) { s.sicken(ada) },
	} {
		t.Run(reason, func(t *testing.T) {
			s := openWith(t, lone(t), "app", noted("1"), ada, bob)
			s.add(ada, "old")
			s.startBeta(watched("2"), ada+","+bob, "--soak", "1h")
			s.add(ada, "new")
			harm(s)
			b := s.awaitBeta(wire.BetaFailed)
			rig.Equal(t, "the failure", b.Host+" "+b.Reason, ada+" "+reason)
			s.Run("beta", "cancel", "app")
			s.awaitServing(ada, "1")
			s.serves(bob, "1")
			s.has(ada, "/rows", "old", "new")
		})
	}
}

func TestCancellingABetaThatChangedTheSchemaHoldsItsHostUntilAnOperatorChooses(t *testing.T) {
	for way, want := range map[string]struct{ rows, tables string }{"--with-data": {"old", "rows"}, "--keep-data": {"old new held", "extra rows"}} {
		t.Run(way, func(t *testing.T) {
			s := openWith(t, lone(t), "app", noted("1"), ada)
			s.add(ada, "old")
			b := s.startBeta(release{version: "2", migrate: []string{addTable}}, ada)
			s.add(ada, "new")
			rig.Contains(t, s.Refuses("conflict", "beta", "cancel", "app"), ada, "--with-data", "--keep-data")
			rig.Equal(t, "the build that it is bound to", s.Host(ada).HeldBy, b.Build)
			rig.Contains(t, s.Run("beta", "status", "app"), "cancelled", "held to the build")
			s.serves(ada, "2")
			s.add(ada, "held")

			s.Run("beta", "cancel", "app", way)
			s.serves(ada, "1")
			s.has(ada, "/rows", want.rows)
			s.has(ada, "/tables", want.tables)
			rig.Equal(t, "the build that it is bound to afterwards", s.Host(ada).HeldBy, "")
		})
	}
}

func TestABetaCanBeCancelledBeforeAndDuringItsSwapAndStartedAgain(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	check, endStream, resume := s.write(ada, bob), s.stream(ada), s.Failpoint("settling", bob)
	s.startBeta(noted("2"), ada+","+bob, "--detach")
	s.awaitOp(bob, "beta", "awaiting-health")
	s.Run("beta", "cancel", "app")
	endStream()
	s.awaitEmptyQueue()
	resume()
	s.serves(bob, "1")
	s.started(ada, "1")

	s.startBeta(noted("2"), ada+","+bob)
	s.serves(ada, "2")
	s.serves(bob, "2")
	check()
}

func TestABetaIsRefusedWithItsCause(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob)
	for _, verb := range []string{"status", "pause", "promote", "cancel"} {
		rig.Contains(t, s.Refuses("not-found", "beta", verb, "app"), "has no beta")
	}
	rig.Contains(t, s.Refuses("conflict", s.betaArgs(noted("1"), ada)...), "deployed already")
	rig.Contains(t, s.Refuses("invalid", s.betaArgs(noted("2"), ada+","+ada)...), "named twice")
	rig.Contains(t, s.Refuses("not-found", s.betaArgs(noted("2"), cyd)...), cyd)
	s.startBeta(noted("2"), ada)
	rig.Contains(t, s.Refuses("conflict", s.betaArgs(noted("3"), bob)...), "in another beta")
	s.Run("host", "stop", bob)
	rig.Contains(t, s.Refuses("conflict", s.betaArgs(noted("3"), ada+","+bob)...), bob+" is stopped")
}
