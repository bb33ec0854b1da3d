// Package e2e tests the real binary from outside, one topic a file.
package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	ada = "ada.localhost"
	bob = "bob.localhost"

	shortIdle = `idle = "200ms"`
	shortStop = `stop_timeout = "300ms"`
)

// start runs the test in parallel, on a node of its own.
func start(t *testing.T, flags ...string) *rig.Node {
	t.Helper()
	t.Parallel()
	return rig.Start(t, rig.Options{Flags: flags})
}

// inBothContainments runs test on a node with cgroups, and on one with process groups.
func inBothContainments(t *testing.T, test func(t *testing.T, n *rig.Node, proof string)) {
	t.Parallel()
	t.Run("cgroup", func(t *testing.T) {
		n := start(t)
		if !n.CanUseCgroups() {
			t.Skip("this user cannot make a cgroup v2 here")
		}
		test(t, n, "cgroup-empty")
	})
	t.Run("process group", func(t *testing.T) { test(t, start(t, "--no-cgroups"), "group-empty") })
}

// sleep puts a host to sleep, and checks that the command waited until it was.
func sleep(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	n.Run("host", "sleep", host)
	isAsleep(t, n, host)
}

func isAsleep(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	rig.Equal(t, "the state of "+host, n.Host(host).State, "asleep")
	hasNoProcess(t, n, host)
}

func hasNoProcess(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	if pids := n.Processes(host); len(pids) > 0 {
		t.Fatalf("%s still has the processes %v", host, pids)
	}
}

// outlastIdle returns when the idle time has passed twice over by the node's
// own clock, which it reads off another host of the same app.
func outlastIdle(n *rig.Node, clock string) {
	for range 2 {
		n.Info(clock)
		n.AwaitState(clock, "asleep")
	}
}

func addRow(t *testing.T, n *rig.Node, host, value string) {
	t.Helper()
	n.Post(host, "/rows", value).Is(t, http.StatusOK)
}

func hasRows(t *testing.T, n *rig.Node, host, want string) {
	t.Helper()
	rig.Equal(t, "the rows of "+host, n.Get(host, "/rows").Is(t, http.StatusOK).Body, want)
}

// hasEachRowOnce is hasRows for rows that were written in no fixed order.
func hasEachRowOnce(t *testing.T, n *rig.Node, host string, want []string) {
	t.Helper()
	got := strings.Fields(n.Get(host, "/rows").Is(t, http.StatusOK).Body)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s has %d rows, and %d were acknowledged:\n%v", host, len(got), len(want), got)
	}
}

func hasJournal(t *testing.T, n *rig.Node, host, want string) {
	t.Helper()
	rig.Equal(t, "the journal of "+host, strings.Join(n.Journal(host), " "), want)
}

func awaitEvent(t *testing.T, n *rig.Node, host, event string, count int) {
	t.Helper()
	rig.Await(t, host+" to note "+event, func() bool { return n.Count(host, event) >= count })
}

func awaitLog(t *testing.T, n *rig.Node, host, text string) {
	t.Helper()
	rig.Await(t, text+" in the log of "+host, func() bool { return strings.Contains(n.Run("logs", host), text) })
}

// awaitServing waits out the backoff of a host that was down.
func awaitServing(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	rig.Await(t, host+" to serve", func() bool { return n.Get(host, "/").Status == http.StatusOK })
}

func getLater(n *rig.Node, host, path string) func() rig.Reply {
	return rig.Background(func() rig.Reply { return n.Get(host, path) })
}

func runLater(n *rig.Node, args ...string) func() rig.Result {
	return rig.Background(func() rig.Result { return n.Try(args...) })
}

// inventory names every app, then every host.
func inventory(n *rig.Node) string {
	var names []string
	for _, app := range rig.JSON[[]wire.App](n, "app", "list") {
		names = append(names, app.Name)
	}
	for _, host := range rig.JSON[[]wire.Host](n, "host", "list") {
		names = append(names, host.Name)
	}
	return strings.Join(names, " ")
}
