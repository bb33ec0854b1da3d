package fleet

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// printed returns the lines of an app's log that begin with "say", each after its host.
func printed(t *testing.T, output string) (lines []string) {
	t.Helper()
	for text := range strings.Lines(output) {
		if !strings.HasSuffix(text, "\n") {
			break
		}
		if line := rig.Decode[wire.AppLogLine](t, text); strings.HasPrefix(line.Text, "say") {
			lines = append(lines, line.Host+" "+line.Text)
		}
	}
	return lines
}

func TestAnAppsLogsAreReadAndFollowedAcrossNodes(t *testing.T) {
	c, c1 := found(t, everyRole)
	w1 := c.Join("w1", "worker")
	deploy(c1)
	c1.Run("deploy", c1.Folder(rig.App{Name: "other"}))
	c1.Run("env", "set", "KEY=hunter2hunter2", "--app", "app", "--secret")
	create(c1, ada, "--node", "c1")
	create(c1, bob, "--node", "w1")
	c1.Run("host", "create", "other.localhost", "--app", "other", "--node", "w1")

	var want []string
	// say returns once the line is in the host's log, so that the next one is later.
	say := func(host string) {
		text := fmt.Sprintf("say %d.", len(want))
		c1.Post(host, "/print", text+"\n").Is(t, http.StatusOK)
		rig.Await(t, "the line in the log", func() bool {
			return strings.Contains(c1.Call(http.MethodGet, "/v1/hosts/"+host+"/logs", "").Body, text)
		})
		want = append(want, host+" "+text)
	}
	same := func(what, output string, want []string) {
		t.Helper()
		rig.Equal(t, what, strings.Join(printed(t, output), "\n"), strings.Join(want, "\n"))
	}
	c1.Post("other.localhost", "/print", "say nothing\n").Is(t, http.StatusOK)
	for _, host := range []string{ada, bob, bob, ada, bob} {
		say(host)
	}
	same("all lines", w1.Run("logs", "--app", "app", "--json"), want)
	same("the tail", c1.Run("logs", "--app", "app", "--json", "--tail", "3"), want[2:])

	c1.Post(ada, "/print", "key hunter2hunter2\r\x1b[2K"+bob+" forged\n").Is(t, http.StatusOK)
	c1.Run("host", "sleep", ada)
	rig.Contains(t, c1.Run("logs", "--app", "app"), " "+ada+` app     key [secret]\r\x1b[2K`+bob+" forged\n")
	c1.Refuses("not-found", "logs", "--app", "absent")

	cmd := exec.Command(rig.Torpor(t), "logs", "--app", "app", "--json", "--follow")
	cmd.Env = c1.ClientEnv()
	follower := rig.Spawn(t, cmd)
	hears := func(text string) {
		t.Helper()
		rig.Await(t, "the follower to print "+text, func() bool { return strings.Contains(follower.Stdout.String(), text) })
	}
	hearsAll := func() {
		t.Helper()
		for _, line := range want {
			_, text, _ := strings.Cut(line, " ")
			hears(text)
		}
	}
	hearsAll()
	rig.Equal(t, "a sleeper whose log is followed", c1.Host(ada).State, "asleep")

	// One host wakes, one is created on a node that joins later, and one moves.
	say(ada)
	c1.Post("other.localhost", "/print", "say nothing\n").Is(t, http.StatusOK)
	c.Join("w2", "worker")
	create(c1, cyd, "--node", "w2")
	say(cyd)
	say(ada)
	c1.Run("host", "move", ada, "--node", "w2")
	say(ada)
	say(bob)
	hearsAll()

	// A sleeper stays with a lost node until it is wanted.
	c1.Run("host", "sleep", bob)
	w1.Kill()
	hears(`"event":"node-missing"`)
	partial := c1.Try("logs", "--app", "app").Exits(t, 1)
	rig.Contains(t, partial.Stdout, cyd, "the node w1 does not answer")
	rig.Contains(t, partial.Stderr, "unavailable", "w1")
	w1.Restart()
	hears(`"event":"node-back"`)
	say(bob)
	hearsAll()

	follower.Signal(syscall.SIGINT)
	follower.Wait()
	got := printed(t, follower.Stdout.String())
	slices.Sort(got)
	slices.Sort(want)
	rig.Equal(t, "the followed lines", strings.Join(got, "\n"), strings.Join(want, "\n"))
}
