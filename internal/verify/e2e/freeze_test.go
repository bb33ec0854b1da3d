package e2e

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const shortFreeze = `freeze = "50ms"`

func awaitFrozen(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	n.AwaitState(host, "frozen")
	rig.Await(t, "the processes of "+host+" to be paused", func() bool { return n.Paused(host) })
}

func TestAnIdleHostIsFrozenAndARequestThawsTheSameProcess(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		// A watchdog that took a frozen app for a hung one would restart it.
		n.Deploy(rig.App{Config: []string{shortFreeze, `quiet_paths = ["/ping"]`, "[watchdog]", `interval = "10ms"`, `timeout = "5s"`, "failures = 1"}}, ada)
		for _, row := range []string{"a", "b", "c"} {
			awaitFrozen(t, n, ada)
			rig.Equal(t, "a quiet path", n.Get(ada, "/ping").Is(t, http.StatusOK).Body, "asleep\n")
			rig.Equal(t, "the state after a quiet path", n.Host(ada).State, "frozen")
			addRow(t, n, ada, row)
		}
		awaitFrozen(t, n, ada)
		rig.Contains(t, n.Run("exec", ada, "--", "echo", "beside"), "beside")
		rig.Equal(t, "starts", n.Count(ada, "start"), 1)

		awaitFrozen(t, n, ada)
		n.Run("host", "evict", ada)
		hasNoProcess(t, n, ada)
		hasRows(t, n, ada, "a b c")
	})
}

func TestAFrozenHostGoesOnToSleepAndOneThatIsBusyIsNotFrozen(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{shortFreeze, `idle = "1s"`}}, ada, bob)
	n.Post(ada, "/busy", "").Is(t, http.StatusOK)
	outlastIdle(n, bob)
	hasNoProcess(t, n, bob)
	rig.Equal(t, "the state of the busy host", n.Host(ada).State, "awake")
	rig.Equal(t, "it is paused", n.Paused(ada), false)
}

func TestWritesAcrossTheMomentOfFreezingAreEachServedOnce(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`freeze = "2ms"`}}, ada)
	awaitFrozen(t, n, ada)
	var rows []string
	for i := range 200 {
		time.Sleep(time.Duration(i%40) * 100 * time.Microsecond) // the sweep itself, not a wait for anything
		rows = append(rows, strconv.Itoa(i))
		addRow(t, n, ada, rows[i])
	}
	hasEachRowOnce(t, n, ada, rows)
	rig.Equal(t, "starts", n.Count(ada, "start"), 1)
}

func TestADeployReachesAFrozenHostInBothSwapModes(t *testing.T) {
	n := start(t)
	// The usual test app refuses to run beside a copy of itself.
	release := func(swap string) rig.App {
		config := []string{shortFreeze, "[rollout]", `settle = "1ms"`, "swap = " + strconv.Quote(swap)}
		return rig.App{Program: rig.Program(t, "./internal/verify/rollouts/releaseapp"), Args: []string{"-version", swap}, Config: config}
	}
	n.Deploy(release("hold"), ada)
	for _, swap := range []string{"overlap", "hold"} {
		addRow(t, n, ada, swap)
		awaitFrozen(t, n, ada)
		n.Run("deploy", n.Folder(release(swap)))
		rig.Equal(t, "the version", n.Get(ada, "/").Is(t, http.StatusOK).Body, swap)
	}
	hasRows(t, n, ada, "overlap hold")
}
