package e2e

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

// stubbornJobs leaves processes that ignore a hang-up: in another process group, in another session, and in the foreground.
const stubbornJobs = `trap '' HUP TERM; (sleep 1000 &); setsid -w sleep 1000 & sleep 1000` + "\r"

func awaitProcesses(t *testing.T, n *rig.Node, host, what string, condition func(count int) bool) {
	t.Helper()
	rig.Await(t, what, func() bool { return condition(len(n.Processes(host))) })
}

func TestTheEndOfATerminalsCallKillsAllThatItStarted(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{}, ada)
		life, app := n.Info(ada).Life, len(n.Processes(ada))
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
			sh := n.Shell(ada).Type(stubbornJobs)
			awaitProcesses(t, n, ada, "the jobs", func(count int) bool { return count >= app+5 })
			sh.Signal(signal)
			if signal != syscall.SIGKILL {
				sh.Exits(1).Expect("interrupted")
			}
			awaitProcesses(t, n, ada, "the jobs to end after "+signal.String(), func(count int) bool { return count == app })
		}
		rig.Equal(t, "the app's life", n.Info(ada).Life, life)
	})
}

func TestAShellKeepsNoHostFromStoppingAndRunsOnAStoppedOne(t *testing.T) {
	n := start(t)
	// The rig gives up on a command long before this timeout.
	n.Deploy(rig.App{Config: []string{`stop_timeout = "1h"`}}, ada)
	sh := n.Shell(ada)
	n.Run("host", "stop", ada)
	sh.Exits(1).Expect("is stopping")

	n.Shell(ada).Type("exit 3\r").Exits(3)
	sh = n.Shell(ada)
	n.Run("host", "delete", ada, "--yes")
	sh.Exits(1)
}

func TestATerminalIsRefusedWithoutOneAndSoIsInputThatIsNotFramed(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	rig.Contains(t, n.Try("exec", "-i", "-t", ada, "--", "sh").Exits(t, 1).Stderr, "standard input is not one")
	n.InTerminal("exec", "--tty", "--json", ada, "--", "sh").Exits(2).Expect("do not go together")
	n.InTerminal("exec", "--tty", ada, "--", "no-such-program").Exits(1).Expect("did not start")

	call := func(body string) string {
		req := n.APIRequest(http.MethodPost, "/v1/hosts/"+ada+"/exec", "")
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(body)), -1
		return n.Do(req).Body
	}
	const head = `{"command": ["sh"], "terminal": {}}` + "\n"
	rig.Contains(t, call(head+"\r\n"+`{"stdin": "ZXhpdCA1Cg=="}`+"\r\n"), `{"exit":{"code":5}}`)
	for _, line := range []string{"ls", `{"keys": "YQ=="}`, `{} {}`, `{"size": {"rows": -1}}`, strings.Repeat(" ", 70<<10)} {
		rig.Contains(t, call(head+line+"\n"), `"code":"invalid"`, "each line of input")
	}
	rig.Contains(t, call(`{"command": ["sh"], "terminal": {"term": "a b"}}`), "check TERM")
}
