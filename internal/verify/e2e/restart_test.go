package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestKillingTheDaemonLosesNoAppHostOrFence(t *testing.T) {
	const stopped = "stopped.localhost"
	n := start(t)
	n.Deploy(rig.App{}, ada, bob, stopped)
	addRow(t, n, ada, "kept")
	n.Run("host", "stop", stopped)
	fence(n, bob, "7", "--owner", "backup")
	before, token := n.Host(ada), n.Token

	n.Kill()
	n.Restart()

	rig.Equal(t, "apps and hosts", inventory(n), "app "+ada+" "+bob+" "+stopped)
	rig.Equal(t, "the admin token", n.Token, token)
	rig.Equal(t, "the incarnation", n.Host(ada).Incarnation, before.Incarnation)
	rig.Equal(t, "the build", n.Host(ada).Build, before.Build)
	hasRows(t, n, ada, "kept")
	hasFence(t, n, bob, wire.Fence{Generation: 7, Owner: "backup"})
	n.Get(stopped, "/").Refused(t, "stopped")
}

func TestKillingTheDaemonLeavesNoOldProcessAndNeverRunsTwo(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(stubborn, ada, bob)
		for life := 1; life <= 2; life++ {
			n.Info(ada)
			n.Info(bob)
			awaitStubborn(t, n, ada, life)
			awaitStubborn(t, n, bob, life)
			main := n.Host(ada).PID
			n.Kill()
			rig.Await(t, "the app to die with the daemon", func() bool { return !slices.Contains(n.Processes(ada), main) })
			n.Restart()
			// One host is wanted at once. The other is cleared though nobody asks for it.
			n.Run("host", "wake", ada)
			rig.Await(t, "the old processes to be gone", func() bool { return len(n.Processes(bob)) == 0 })
			awaitStubborn(t, n, ada, life+1)
		}
	})
}

func TestKillingTheDaemonInTheMiddleOfAWakeOrAStopNeverRunsTwo(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{Args: []string{"-setsid-child"}, Config: []string{shortStop}}, ada, bob)
		n.Info(bob)
		sleep(t, n, ada)
		letStart, letStop := n.SetSwitch(ada, "hold-start"), n.SetSwitch(bob, "hold-stop")
		children := n.Count(ada, "child")
		waking := getLater(n, ada, "/")
		awaitEvent(t, n, ada, "child", children+1)
		stopping := runLater(n, "host", "sleep", bob, "--timeout", "1s")
		awaitEvent(t, n, bob, "app-term", 1)
		n.Kill()
		waking()
		stopping()
		letStart()
		letStop()

		n.Restart()
		for _, host := range []string{ada, bob} {
			n.Info(host)
			rig.Equal(t, "overlaps on "+host, n.Count(host, "overlap"), 0)
		}
	})
}

func TestARestartLeavesAloneAnUnrelatedProcessThatSavedStateNames(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{}, ada)
		app, daemon := n.Host(ada).PID, n.Daemon().PID()
		n.Kill()

		// It has the app's program and hostname, and leads a group as the app did.
		own := rig.Dir(t)
		cmd := exec.Command(rig.TestApp(t), "-listen=never")
		cmd.Env = []string{"TORPOR_HOST=" + ada, "DATA_DIR=" + own}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		bystander := rig.Spawn(t, cmd)
		journal := func() string { text, _ := os.ReadFile(filepath.Join(own, "journal")); return string(text) }
		rig.Await(t, "the bystander to start", func() bool { return journal() != "" })
		renumber(t, n.Data, regexp.MustCompile(fmt.Sprintf(`(?m)(^|[\s:=])(%d|%d)($|[\s,}])`, app, daemon)), bystander.PID())

		n.Restart()
		n.Info(ada)
		n.Shutdown()
		rig.Equal(t, "the bystander runs", bystander.Running(), true)
		rig.Equal(t, "the bystander's journal", journal(), "start\n")
	})
}

// renumber has the effect of the kernel reusing pids: wherever a text file
// under dir names an old one, it now names pid.
func renumber(t *testing.T, dir string, old *regexp.Regexp, pid int) {
	rig.Must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil || slices.Contains(text, 0) || !old.Match(text) {
			return err
		}
		return os.WriteFile(path, old.ReplaceAll(text, fmt.Appendf(nil, "${1}%d${3}", pid)), 0)
	}))
}

func TestAGracefulShutdownDrainsRequestsAndStopsEveryHost(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada, bob)
	n.Info(bob)
	release := n.SetSwitch(ada, "hold-reply")
	reply := getLater(n, ada, "/held")
	awaitEvent(t, n, ada, "held", 1)

	n.Daemon().Signal(syscall.SIGTERM)
	rig.Await(t, "the node to stop being ready", func() bool { return n.Call(http.MethodGet, "/readyz", "").Status != http.StatusOK })
	release()
	rig.Equal(t, "the body", reply().Is(t, http.StatusOK).Body, "released")
	rig.Equal(t, "the exit status", n.Daemon().Wait(), 0)
	hasNoProcess(t, n, ada)
	hasNoProcess(t, n, bob)

	// The evidence is on disk: the hosts count as stopped though no new proof can be had.
	n.Failpoint("stop-proof", ada)
	letProofHold := n.Failpoint("stop-proof", bob)
	n.Restart()
	rig.Equal(t, "stop_uncertain", n.Host(ada).StopUncertain, false)
	fence(n, ada, "1")
	hasJournal(t, n, ada, "start held app-term app-exit")
	hasJournal(t, n, bob, "start app-term app-exit")
	letProofHold()
	n.Info(bob)
}

func TestANodeRestartsFromARaftSnapshot(t *testing.T) {
	n := start(t, "--snapshot-every", "8")
	n.Deploy(rig.App{}, ada, bob)
	addRow(t, n, ada, "kept")
	fence(n, bob, "3")
	for i := range 20 {
		n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": "h%d.localhost", "app": "app"}`, i)).Is(t, http.StatusCreated)
	}
	rig.Await(t, "a finished snapshot", func() bool {
		snapshots, err := filepath.Glob(filepath.Join(n.Data, "*", "snapshots", "*[0-9]", "state.bin"))
		return err == nil && len(snapshots) > 0
	})
	n.Run("host", "delete", "h0.localhost", "--yes")
	before := inventory(n)

	n.Kill()
	n.Restart()
	rig.Equal(t, "apps and hosts", inventory(n), before)
	hasRows(t, n, ada, "kept")
	hasFence(t, n, bob, wire.Fence{Generation: 3})
	n.Info("h19.localhost")
}
