package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestEachPostOfASweepAcrossTheIdleDeadlineIsServedExactlyOnce(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`idle = "20ms"`}}, ada)
	var sent []string
	// The sweep goes on until it has met sleeps, so it has crossed the deadline.
	for gap, wakes := time.Duration(0), 0; gap < 45*time.Millisecond || wakes < 10; gap += time.Millisecond {
		if gap > 200*time.Millisecond {
			t.Fatalf("gaps of up to %s met only %d wakes", gap, wakes)
		}
		time.Sleep(gap) // the gap is the test's input
		sent = append(sent, gap.String())
		if n.Post(ada, "/rows", gap.String()).Is(t, http.StatusOK).Header.Get("Torpor-Wake") != "" {
			wakes++
		}
	}
	hasRows(t, n, ada, strings.Join(sent, " "))
}

func TestARequestThatArrivesDuringAStopWaitsForTheNextWake(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	release := n.SetSwitch(ada, "hold-stop")
	slept := runLater(n, "host", "sleep", ada)
	awaitEvent(t, n, ada, "app-term", 1)
	reply := getLater(n, ada, "/")
	n.AwaitWaiting(ada, 1)
	release()
	reply().Is(t, http.StatusOK)
	slept().Exits(t, 0)
	hasJournal(t, n, ada, "start app-term app-exit start")
}

func TestARequestInFlightKeepsAHostAwake(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada, bob)
	release := n.SetSwitch(ada, "hold-reply")
	reply := getLater(n, ada, "/held")
	awaitEvent(t, n, ada, "held", 1)
	outlastIdle(n, bob)
	rig.Equal(t, "the state", n.Host(ada).State, "awake")
	release()
	rig.Equal(t, "the body", reply().Is(t, http.StatusOK).Body, "released")
	n.AwaitState(ada, "asleep")
}

func TestAHostSleepsAndStaysAsleepWhileProbesAndAQuietPathArePolled(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`idle = "500ms"`, `quiet_paths = ["/ping"]`}}, ada, bob)
	poll := func() {
		n.Get(ada, "/ping").Is(t, http.StatusOK)
		for _, probe := range []string{"/healthz", "/readyz", "/metrics", "/v1/hosts", "/v1/hosts/" + ada} {
			n.Call(http.MethodGet, probe, "").Is(t, http.StatusOK)
		}
	}
	n.Info(ada)
	rig.Await(t, "the polled host to sleep", func() bool { poll(); return n.Host(ada).State == "asleep" })
	starts := n.Count(ada, "start")
	n.Info(bob)
	rig.Await(t, "another idle time to pass", func() bool { poll(); return n.Host(bob).State == "asleep" })
	isAsleep(t, n, ada)
	rig.Equal(t, "starts", n.Count(ada, "start"), starts)
}

func TestAnAppHoldsItselfAwakeForBackgroundWork(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada, bob)
	n.Post(ada, "/busy", "").Is(t, http.StatusOK)
	outlastIdle(n, bob)
	rig.Equal(t, "the state", n.Host(ada).State, "awake")
	n.Post(ada, "/unbusy", "").Is(t, http.StatusOK)
	n.AwaitState(ada, "asleep")
}

func TestAnAbandonedBusyHoldExpires(t *testing.T) {
	n := start(t, "--max-busy", "500ms")
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada)
	n.Post(ada, "/busy", "").Is(t, http.StatusOK)
	n.AwaitState(ada, "asleep")
	hasNoProcess(t, n, ada)
}

func TestAnAlwaysOnHostRunsUnaskedAfterACreateACrashAndARestart(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`idle = "never"`}}, ada, bob)
	n.AwaitState(bob, "awake")

	n.Post(ada, "/crash", "").Is(t, http.StatusBadGateway)
	awaitEvent(t, n, ada, "start", 2)
	n.AwaitState(ada, "awake")

	n.Run("host", "stop", bob)
	n.Shutdown()
	n.Restart()
	n.AwaitState(ada, "awake")
	rig.Equal(t, "starts", n.Count(ada, "start"), 3)
	hasNoProcess(t, n, bob)

	n.Run("host", "start", bob)
	n.AwaitState(bob, "awake")
}
