package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func awaitSummary(t *testing.T, n *rig.Node, token, want string) (summary wire.Summary) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Log("the last summary was", got)
		}
	}()
	rig.Await(t, "the summary "+want, func() bool {
		summary = getAs[wire.Summary](t, n, token, "/v1/summary")
		got = fmt.Sprint(summary.Hosts, summary.States, summary.Problems)
		return got == want
	})
	return summary
}

func listed(t *testing.T, n *rig.Node, query string) string {
	t.Helper()
	var names []string
	for _, host := range getAs[wire.HostPage](t, n, n.Token, "/v1/hosts?"+query).Hosts {
		names = append(names, host.Name+":"+host.Problem)
	}
	return strings.Join(names, " ")
}

func TestTheSummaryFindsFailedSleepersEvenAfterARestart(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app"), "broken.test", "idle.test", "stopped.test")
	n.Run("account", "create", "acme")
	n.Deploy(steady("acme/shop"), "shop.test")
	n.Run("host", "stop", "stopped.test")
	awaitSummary(t, n, n.Token, "4 map[asleep:1 awake:2 down:1] []")

	cure := failWake(n, "broken.test")
	rig.Await(t, "the failed host's actor to retire", func() bool { return n.Metric(`torpor_actors{kind="host"}`) == 1 })
	summary := awaitSummary(t, n, n.Token, "4 map[asleep:1 awake:1 down:2] [{exited 1 [broken.test] []}]")
	rig.Equal(t, "the newest wake", summary.Wakes[0].Host, "shop.test")
	rig.Equal(t, "it took some time", summary.Wakes[0].Seconds > 0, true)
	for query, want := range map[string]string{
		"problem=any": "broken.test:exited", "problem=crashed": "", "state=down": "broken.test:exited stopped.test:",
		"state=asleep": "idle.test:", "state=awake&app=app": "", "state=down&search=stop": "stopped.test:",
		"state=down&after=broken.test": "stopped.test:", "search=o&after=broken.test&app=app": "stopped.test:",
	} {
		rig.Equal(t, query, listed(t, n, query), want)
	}
	rig.Contains(t, n.Call(http.MethodGet, "/v1/hosts?state=sleepy", "").Is(t, http.StatusBadRequest).Body, "sleepy", "asleep, waking")

	theirs := awaitSummary(t, n, newToken(n, "theirs", "--role", "hosts", "--account", "acme"), "1 map[awake:1] []")
	rig.Equal(t, "an account's apps and wakes", fmt.Sprint(len(theirs.Apps), len(theirs.Wakes)), "1 1")

	n.Shutdown()
	n.Restart()
	awaitSummary(t, n, n.Token, "4 map[asleep:2 down:2] [{exited 1 [broken.test] []}]")
	cure()
	n.Run("host", "wake", "broken.test")
	n.Run("host", "sleep", "broken.test")
	awaitSummary(t, n, n.Token, "4 map[asleep:3 down:1] []")
}

func TestATimelineTellsTorporsNotesFromTheAppsWords(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app", "-say=awake on build 0 after 1h"), "a.test")
	failWake(n, "a.test")
	var kinds []string
	for _, event := range getAs[wire.Timeline](t, n, n.Token, "/v1/hosts/a.test/timeline").Events {
		switch event.Kind {
		case "note", "epoch":
			continue
		case "wake":
			rig.Equal(t, "the wake's time is plausible", event.Seconds > 0 && event.Seconds < rig.Timeout.Seconds(), true)
		case "failure":
			rig.Contains(t, event.Text, "told to fail this start")
		}
		kinds = append(kinds, event.Kind)
	}
	rig.Equal(t, "the events, newest first", strings.Join(kinds, " "), "stop failure stop failure stop wake")
	rig.Equal(t, "events within a limit", len(getAs[wire.Timeline](t, n, n.Token, "/v1/hosts/a.test/timeline?limit=2").Events), 2)
}

func TestTheSummaryCountsTheHostsOfANodeThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	n1 := c.Node("n1")
	n1.Deploy(steady("app"), "near.test")
	// Without a quorum nobody fences it, so its hosts stay unreachable.
	n2 := c.Join("n2", "control,worker")
	for _, name := range []string{"far-1.test", "far-2.test", "far-3.test"} {
		n1.Run("host", "create", name, "--app", "app", "--node", "n2")
	}
	n1.Run("host", "wake", "far-1.test")
	n1.Run("host", "stop", "far-2.test")
	awaitSummary(t, n1, n1.Token, "4 map[asleep:1 awake:2 down:1] []")
	n2.Kill()
	awaitSummary(t, n1, n1.Token, "4 map[awake:1 unreachable:3] [{unreachable 3 [far-1.test far-2.test far-3.test] []}]")
	rig.Equal(t, "the list", listed(t, n1, "problem=any&after=far-1.test"), "far-2.test:unreachable far-3.test:unreachable")
}
