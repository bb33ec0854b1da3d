//go:build guest

package inside

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAPanickedDaemonComesBackWithItsCgroups(t *testing.T) {
	awaitNode(t)
	ada := plainHost(t, "ada")
	ada.post("/rows", "before").Is(t, http.StatusOK)
	oldApp, oldRun, restarts := ada.report(t).PID, unit(t, "InvocationID"), number(t, unit(t, "NRestarts"))

	// The runtime takes this for a fault in the program, and ends it as it ends a panic: by default, with status 2.
	run(t, "systemctl", "kill", "--kill-whom=main", "--signal=SIGSEGV", "torpor")
	await(t, "systemd to restart the daemon", func() bool { return number(t, unit(t, "NRestarts")) > restarts })
	await(t, "the node to be ready", ready)
	rig.Contains(t, run(t, "journalctl", "--output=cat", "_SYSTEMD_INVOCATION_ID="+oldRun), "SIGSEGV", "goroutine ")

	hasEveryCapability(t)
	rig.Equal(t, "the rows", ada.get("/rows").Is(t, http.StatusOK).Body, "before\n")
	rig.Equal(t, "the host's pids.max", ada.cgroup(t).read(t, "pids.max"), "2048")
	_, err := os.Stat(fmt.Sprint("/proc/", oldApp))
	rig.Equal(t, "the host's old process is gone", os.IsNotExist(err), true)
}

func TestAWrongSettingIsNotTriedAgain(t *testing.T) {
	awaitNode(t)
	const file = "/etc/torpor/torpor.env"
	settings := read(t, file) + "\n"
	t.Cleanup(func() {
		rig.Must(t, os.WriteFile(file, []byte(settings), 0o600))
		run(t, "systemctl", "restart", "torpor")
	})
	rig.Must(t, os.WriteFile(file, []byte(settings+"TORPOR_MAX_HOLD=soon\n"), 0o600))
	run(t, "sh", "-c", "! systemctl restart torpor")
	// A service that will be tried again is in "auto-restart" instead.
	rig.Equal(t, "the service's state", unit(t, "SubState"), "failed")
	rig.Equal(t, "the exit status", unit(t, "ExecMainStatus"), "2")
	await(t, "the log to name the setting", func() bool { return strings.Contains(nodeLog(t), "TORPOR_MAX_HOLD") })
}
