package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAnIdleHostSleepsAndARequestWakesItWithItsData(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada)
	addRow(t, n, ada, "kept")
	n.AwaitState(ada, "asleep")
	hasNoProcess(t, n, ada)

	woken := n.Get(ada, "/rows").Is(t, http.StatusOK)
	rig.Equal(t, "the rows", woken.Body, "kept")
	rig.Equal(t, "Torpor-Build", woken.Header.Get("Torpor-Build"), n.Host(ada).Build)
	_, err := strconv.ParseFloat(woken.Header.Get("Torpor-Wake"), 64)
	rig.Must(t, err)
}

func TestEveryListenModeServesAcrossASleep(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"tcp", "unix", "inherit"} {
		t.Run(mode, func(t *testing.T) {
			n := start(t)
			n.Deploy(rig.App{Args: []string{"-listen", mode}, Config: []string{fmt.Sprintf("listen = %q", mode), `health = "/healthz"`}}, ada)
			addRow(t, n, ada, mode)
			sleep(t, n, ada)
			hasRows(t, n, ada, mode)
			rig.Equal(t, "Torpor-Wake on a warm request", n.Get(ada, "/").Is(t, http.StatusOK).Header.Get("Torpor-Wake"), "")
			awaitLog(t, n, ada, "listening by "+mode)
		})
	}
}

// It runs alone, since it would starve its neighbours.
func TestFiveThousandRequestsForASleepingHostStartOneProcess(t *testing.T) {
	const requests = 5000
	n := rig.Start(t, rig.Options{})
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	release := n.SetSwitch(ada, "hold-start")
	var replies []func() rig.Reply
	for len(replies) < requests {
		for range 500 { // in batches, so as not to overflow the kernel's accept queue
			replies = append(replies, getLater(n, ada, "/ping"))
		}
		n.AwaitWaiting(ada, len(replies))
	}
	release()
	for _, reply := range replies {
		rig.Equal(t, "the body", reply().Is(t, http.StatusOK).Body, "pong from the app")
	}
	rig.Equal(t, "starts, the deploy's included", n.Count(ada, "start"), 2)
}

func TestRequestsOverAWaitingLimitAreRefusedAndTheRestServed(t *testing.T) {
	t.Parallel()
	for flag, oneTooMany := range map[string]struct{ host, reason string }{
		"--max-waiting-per-host": {ada, "too-many-waiting"},
		"--max-waiting":          {bob, "node-too-many-waiting"},
	} {
		t.Run(flag, func(t *testing.T) {
			n := start(t, flag, "2")
			n.Deploy(rig.App{}, ada, bob)
			sleep(t, n, ada)
			release := n.SetSwitch(ada, "hold-start")
			first, second := getLater(n, ada, "/"), getLater(n, ada, "/")
			n.AwaitWaiting(ada, 2)
			n.Get(oneTooMany.host, "/").Refused(t, oneTooMany.reason)
			release()
			first().Is(t, http.StatusOK)
			second().Is(t, http.StatusOK)
			n.Info(bob)
		})
	}
}

func TestARequestHeldTooLongIsRefusedAndNeverReachesTheApp(t *testing.T) {
	n := start(t, "--max-hold", "200ms")
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	release := n.SetSwitch(ada, "hold-start")
	n.Post(ada, "/rows", "late").Refused(t, "hold-timeout")
	release()
	n.Run("host", "wake", ada)
	hasRows(t, n, ada, "")
}

// At two probes a second, the start timeout would run out before the app's last refusal.
func TestHeldRequestsAreReleasedWithoutASlowPoll(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Args: []string{"-unready=50"}, Config: []string{`health = "/healthz"`, `start_timeout = "20s"`}}, ada)
	sleep(t, n, ada)
	// The app fails /healthz until it is ready, so an early release would show too.
	n.Get(ada, "/healthz").Is(t, http.StatusOK)
}

func TestAStartThatFailsOnceIsRetriedWhileTheRequestIsHeld(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	n.SetSwitch(ada, "fail-once")
	addRow(t, n, ada, "once")
	hasRows(t, n, ada, "once")
	rig.Equal(t, "starts", n.Count(ada, "start"), 3)

	failure := rig.JSON[wire.Host](n, "host", "show", ada).LastFailure
	if failure == nil {
		t.Fatal("host show has no last_failure")
	}
	rig.Contains(t, failure.Message, "told to fail this start")
	awaitLog(t, n, ada, "told to fail this start")
}

func TestAsleepIsToldFromFailedWithoutAWake(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`quiet_paths = ["/ping"]`}}, ada)
	sleep(t, n, ada)
	n.Get(ada, "/ping").Is(t, http.StatusOK)
	rig.Equal(t, "the state", rig.JSON[wire.Host](n, "host", "show", ada).State, "asleep")
	rig.Equal(t, "starts", n.Count(ada, "start"), 1)

	mend := n.SetSwitch(ada, "fail-start")
	n.Get(ada, "/").Refused(t, "wake-failed")
	starts := n.Count(ada, "start")
	rig.Equal(t, "the state", n.Host(ada).State, "down")
	n.Get(ada, "/ping").Is(t, http.StatusServiceUnavailable)
	rig.Equal(t, "starts after looking", n.Count(ada, "start"), starts)

	mend()
	awaitServing(t, n, ada)
}

func TestAHostAnswersToEverySpellingOfItsName(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada, "bücher.localhost")
	life := n.Info(ada).Life
	for _, spelling := range []string{"ADA.LocalHost", ada + ".", ada + ":8080", "Ada.localhost.:443"} {
		rig.Equal(t, "the process behind "+spelling, n.Info(spelling).Life, life)
	}
	rig.Equal(t, "TORPOR_HOST", n.Info("XN--bcher-kva.localhost").Env["TORPOR_HOST"], "xn--bcher-kva.localhost")
	for _, twin := range []string{"ADA.localhost", ada + ".", "xn--bcher-kva.localhost"} {
		n.Refuses("taken", "host", "create", twin, "--app", "app")
	}
	n.Get("nobody.localhost", "/").Is(t, http.StatusNotFound)
}
