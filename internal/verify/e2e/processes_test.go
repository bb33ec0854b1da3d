package e2e

import (
	"net/http"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// stubborn ignores SIGTERM, and so does its child, which has left the session.
// The child shares the app's lock, so the rig notices any start beside it.
var stubborn = rig.App{Args: []string{"-ignore-term", "-setsid-child"}, Config: []string{shortStop}}

func awaitStubborn(t *testing.T, n *rig.Node, host string, wake int) {
	t.Helper()
	awaitEvent(t, n, host, "child", wake)
	rig.Equal(t, "processes of "+host, len(n.Processes(host)), 2)
}

func TestAStubbornTreeIsGoneBeforeTheNextWake(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, proof string) {
		n.Deploy(stubborn, ada)
		awaitStubborn(t, n, ada, 1)
		old := n.Processes(ada)

		slept := runLater(n, "host", "sleep", ada)
		awaitEvent(t, n, ada, "app-term", 1)
		n.Info(ada)
		for _, pid := range n.Processes(ada) {
			if slices.Contains(old, pid) {
				t.Fatalf("process %d outlived its wake", pid)
			}
		}
		slept().Exits(t, 0)
		awaitStubborn(t, n, ada, 2)

		rig.Equal(t, "the proof", fence(n, ada, "1").Proof, proof)
		hasNoProcess(t, n, ada)
	})
}

func TestNothingRestartsWhileAStopIsUnproven(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, proof string) {
		n.Deploy(stubborn, ada, bob)
		awaitStubborn(t, n, ada, 1)
		letProofHold := n.Failpoint("stop-proof", ada)

		n.Refuses("stop-unproven", "host", "fence", ada, "--generation", "1", "--timeout", "2s")
		if host := n.Host(ada); !host.Fenced || !host.StopUncertain {
			t.Fatalf("the fence must stand and the stop be uncertain: %+v", host)
		}
		unfence(n, ada, "1")
		n.AwaitHost(ada, "down with its stop unproven", func(h wire.Host) bool { return h.Reason == "stop-unproven" })
		n.Get(ada, "/").Refused(t, "stop-unproven")
		n.Refuses("stop-unproven", "host", "wake", ada)
		n.Info(bob)
		rig.Equal(t, "starts", n.Count(ada, "start"), 1)

		letProofHold()
		n.AwaitHost(ada, "proven stopped", func(h wire.Host) bool { return !h.StopUncertain })
		n.Info(ada)
		rig.Equal(t, "starts", n.Count(ada, "start"), 2)
		rig.Equal(t, "the proof", fence(n, ada, "2").Proof, proof)
	})
}

func TestAnUnprovenStopStaysUnprovenThroughARestart(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{}, ada)
		letProofHold := n.Failpoint("stop-proof", ada)
		n.Kill()
		n.Restart()
		n.Get(ada, "/").Refused(t, "stop-unproven")
		rig.Equal(t, "stop_uncertain", n.Host(ada).StopUncertain, true)
		rig.Equal(t, "starts", n.Count(ada, "start"), 1)
		letProofHold()
		awaitServing(t, n, ada)
	})
}

func TestWhatACrashedAppForkedIsGoneBeforeTheNextWake(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(stubborn, ada)
		awaitStubborn(t, n, ada, 1)
		n.Post(ada, "/crash", "").Is(t, http.StatusBadGateway)
		awaitServing(t, n, ada)
		awaitStubborn(t, n, ada, 2)
		rig.Equal(t, "deliveries of the fatal request", n.Count(ada, "crash"), 1)
	})
}

func TestAPanicInOneHostActorDisturbsNoOtherHostAndStartsNoSecondProcess(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada, bob)
	addRow(t, n, ada, "kept")
	neighbour := n.Info(bob).Life
	stopLoad := load(t, n, bob)

	// More panics than a supervisor with a fixed restart budget would bear.
	for panics := 1.0; panics <= 12; panics++ {
		n.Failpoint("actor-panic", ada)
		n.Try("host", "wake", ada, "--timeout", "2s") // the message that panics may go unanswered
		rig.Await(t, "the actor to restart", func() bool { return n.Metric("torpor_actor_restarts_total") == panics })
		hasRows(t, n, ada, "kept")
		rig.Equal(t, "processes", len(n.Processes(ada)), 1)
	}

	hasEachRowOnce(t, n, bob, stopLoad())
	rig.Equal(t, "the neighbour's process", n.Info(bob).Life, neighbour)
	sleep(t, n, ada)
}

func TestAPanicDuringAWakeStillServesTheHeldRequest(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	release := n.SetSwitch(ada, "hold-start")
	reply := getLater(n, ada, "/")
	awaitEvent(t, n, ada, "start", 2)
	n.Failpoint("actor-panic", ada)
	release()
	reply().Is(t, http.StatusOK)
	rig.Equal(t, "actor restarts", n.Metric("torpor_actor_restarts_total"), 1)
	rig.Equal(t, "processes", len(n.Processes(ada)), 1)
}

func TestNeighboursServeBesideASpinningHostAndACrashLoopBacksOff(t *testing.T) {
	const looping = "loop.localhost"
	n := start(t)
	n.Deploy(rig.App{Config: []string{`idle = "never"`}}, looping, ada, bob)
	neighbour := n.Info(bob).Life
	stopLoad := load(t, n, bob)
	n.Post(ada, "/spin", "").Is(t, http.StatusOK)
	n.SetSwitch(looping, "fail-start")
	n.Post(looping, "/crash", "").Is(t, http.StatusBadGateway)

	awaitEvent(t, n, looping, "start", 2)
	n.AwaitState(looping, "down")
	const requests = 100
	before := n.Count(looping, "start")
	for range requests {
		n.Get(looping, "/").Refused(t, "wake-failed")
	}
	// A doubling backoff allows only a handful of starts, however slow the machine.
	if starts := n.Count(looping, "start") - before; starts > 20 {
		t.Fatalf("%d requests caused %d starts of a failing app", requests, starts)
	}
	awaitEvent(t, n, looping, "start", before+1)

	hasEachRowOnce(t, n, bob, stopLoad())
	rig.Equal(t, "the neighbour's process", n.Info(bob).Life, neighbour)
}
