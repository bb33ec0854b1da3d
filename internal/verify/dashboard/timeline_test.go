package dashboard

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// crash has a host's app print its last words and die, and waits until it serves again.
func crash(t *testing.T, n *rig.Node, host, lastWords string) {
	t.Helper()
	n.Post(host, "/print", lastWords+"\n").Is(t, http.StatusOK)
	n.Crash(host)
}

func timelineOf(t *testing.T, n *rig.Node, host string) wire.Timeline {
	t.Helper()
	return getAs[wire.Timeline](t, n, n.Token, "/v1/hosts/"+host+"/timeline")
}

// story gives a timeline's wakes, stops and failures, oldest first, each with its node if withNodes is set.
func story(timeline wire.Timeline, withNodes bool) string {
	var words []string
	for _, event := range slices.Backward(timeline.Events) {
		switch {
		case event.Kind == "note" || event.Kind == "epoch":
		case withNodes:
			words = append(words, event.Node+":"+event.Kind)
		default:
			words = append(words, event.Kind)
		}
	}
	return strings.Join(words, " ")
}

func periodsOf(timeline wire.Timeline) string {
	var words []string
	for _, period := range slices.Backward(timeline.Periods) {
		switch {
		case period.Interrupted:
			words = append(words, period.State+"?")
		case period.Until == nil:
			words = append(words, period.State+"...")
		default:
			words = append(words, period.State)
		}
	}
	return strings.Join(words, " ")
}

func TestATimelineOnOneNode(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Flags: []string{"--max-log-size=256KiB"}})
	n.Deploy(steady("app"), "first.test")
	outlastsTheLog(t, n)
	showsHibernationAndItsRequests(t, n)
	endsAPeriodAtARestore(t, n)
	listsAHostThatKeepsCrashing(t, n)
	saysWhichActionsApply(t, n)
}

func createAwake(t *testing.T, n *rig.Node, host string) string {
	n.Run("host", "create", host, "--app", "app")
	n.Get(host, "/ping?secret=1").Is(t, http.StatusOK)
	return host
}

func outlastsTheLog(t *testing.T, n *rig.Node) {
	host := createAwake(t, n, "chatty.test")
	crash(t, n, host, "the reason")
	n.Post(host, "/print", strings.Repeat("a line of chatter\n", 60_000)+"the end\n").Is(t, http.StatusOK)
	rig.Await(t, "the chatter to end", func() bool { return strings.Contains(n.Run("logs", host, "--tail=1"), "the end") })
	rig.Equal(t, "the log has the reason", strings.Contains(n.Run("logs", host, "--tail=0"), "the reason"), false)

	timeline := timelineOf(t, n, host)
	rig.Equal(t, "the events", story(timeline, false), "wake failure stop wake")
	rig.Contains(t, fmt.Sprint(timeline.Events), "the reason", "crashed")
	rig.Contains(t, n.Host(host).LastFailure.Message, "the reason")
	rig.Equal(t, "the problem after one crash", n.Host(host).Problem, "")
}

func showsHibernationAndItsRequests(t *testing.T, n *rig.Node) {
	host := createAwake(t, n, "drowsy.test")
	n.Run("host", "hibernate", host)
	rig.Equal(t, "the periods", periodsOf(timelineOf(t, n, host)), "awake hibernated...")
	n.Post(host, "/rows", "row").Is(t, http.StatusOK)
	timeline := timelineOf(t, n, host)
	rig.Equal(t, "the events", story(timeline, false), "wake hibernate thaw")
	rig.Equal(t, "the periods", periodsOf(timeline), "awake hibernated awake...")
	requests := map[string]string{}
	for _, event := range timeline.Events {
		requests[event.Kind] = event.Request
	}
	rig.Equal(t, "the requests", requests["wake"]+", "+requests["thaw"], "GET /ping, POST /rows")
}

func endsAPeriodAtARestore(t *testing.T, n *rig.Node) {
	host := createAwake(t, n, "restored.test")
	n.Post(host, "/rows", "kept").Is(t, http.StatusOK)
	point := n.Host(host).Replication.Point
	n.Post(host, "/rows", "undone").Is(t, http.StatusOK)
	n.Run("host", "restore", host, "--point", point)
	n.Get(host, "/ping").Is(t, http.StatusOK)
	timeline := timelineOf(t, n, host)
	rig.Equal(t, "the events", story(timeline, false), "wake stop wake")
	rig.Equal(t, "the periods", periodsOf(timeline), "awake awake...")
	rig.Contains(t, fmt.Sprint(timeline.Events), "(restore)")
}

func listsAHostThatKeepsCrashing(t *testing.T, n *rig.Node) {
	const host, gauge = "shaky.test", `torpor_hosts_troubled{problem="crashing"}`
	createAwake(t, n, host)
	crash(t, n, host, "once")
	rig.Equal(t, "the metric after one crash", n.Metric(gauge), 0)
	crash(t, n, host, "twice")
	rig.Equal(t, "the metric", n.Metric(gauge), 1)
	rig.Equal(t, "the summary", fmt.Sprint(getAs[wire.Summary](t, n, n.Token, "/v1/summary").Problems), "[{crashing 1 [shaky.test] []}]")
	rig.Contains(t, n.Run("host", "list", "--problem", "any"), host, "awake (crashing)")
	n.Run("host", "sleep", host)
	rig.Equal(t, "the list", listed(t, n, "problem=crashing"), host+":crashing")

	n.Run("host", "stop", host)
	rig.Equal(t, "the list after a stop", listed(t, n, "problem=any"), "")
	rig.Equal(t, "the metric after a stop", n.Metric(gauge), 0)
	n.Run("host", "start", host)
	n.Run("env", "set", "--host", host, "CURE=1")
	n.Run("host", "wake", host)
	rig.Equal(t, "the list with other variables", listed(t, n, "problem=any"), "")
}

func saysWhichActionsApply(t *testing.T, n *rig.Node) {
	host := createAwake(t, n, "steered.test")
	actions := func() string { return strings.Join(n.Host(host).Actions, " ") }
	rig.Equal(t, "awake", actions(), "sleep hibernate restart stop")
	n.Run("host", "sleep", host)
	rig.Equal(t, "asleep", actions(), "wake stop")
	n.Run("host", "stop", host)
	rig.Equal(t, "stopped", actions(), "start")
	summary := getAs[wire.Summary](t, n, n.Token, "/v1/summary")
	rig.Equal(t, "down, closed, and closed in the app", fmt.Sprint(summary.States["down"], summary.Closed, summary.Apps[0].Closed), "1 1 1")
	rig.Equal(t, "the list", listed(t, n, "state=closed"), host+":")
	n.Run("host", "start", host)
	n.Run("host", "set", host, "--idle", "never")
	rig.Equal(t, "always on", n.AwaitState(host, "awake").AlwaysOn, true)
	rig.Equal(t, "always on", actions(), "hibernate restart stop")
}

func TestATimelineFollowsItsHostUntilAPurge(t *testing.T) {
	t.Parallel()
	const host, lastWords = "a.test", "words for operators only"
	c := rig.Found(t, rig.Options{}, "c1", "control,edge")
	c1, w1 := c.Node("c1"), c.Join("w1", "worker")
	c1.Deploy(steady("app"), "first.test")
	c1.Run("host", "create", host, "--app", "app")
	incarnation := c1.Host(host).Incarnation
	near, far := strings.TrimPrefix(c.Store, "file://"), filepath.Join(rig.Dir(t), "store")
	copiesIn := func(store string) []string {
		names, err := filepath.Glob(filepath.Join(store, "timelines", incarnation, "[^.]*"))
		rig.Must(t, err)
		return names
	}
	// Each step waits for the events, since a node hands its last ones over in the background.
	tells := func(parts ...string) {
		t.Helper()
		for _, part := range parts {
			rig.Await(t, "the events "+part, func() bool { return strings.Contains(story(timelineOf(t, c1, host), true), part) })
		}
		c1.AwaitHost(host, "its last failure", func(h wire.Host) bool {
			return h.LastFailure != nil && strings.Contains(h.LastFailure.Message, lastWords)
		})
	}

	crash(t, c1, host, lastWords)
	rig.Await(t, "the failure to reach the store", func() bool { return len(copiesIn(near)) > 0 })
	c1.Run("host", "sleep", host)
	w2 := c.Join("w2", "worker")
	c1.Run("host", "move", host, "--node", "w2")
	c1.Get(host, "/ping").Is(t, http.StatusOK)
	tells("w1:wake w1:failure w1:stop w1:wake w1:stop w2:wake")

	rig.Await(t, "w2 to store its copy", func() bool { return len(copiesIn(near)) == 2 })
	w2.Kill()
	c1.AwaitHost(host, "its node to be lost", func(h wire.Host) bool { return h.State != "unreachable" && h.LastFailure != nil })
	c1.Get(host, "/ping").Is(t, http.StatusOK)
	tells("w1:wake w1:failure w1:stop w1:wake w1:stop")
	w2.Restart()
	tells("w2:wake w1:wake")

	signup := newToken(c1, "signup", "--role", "hosts")
	rig.Equal(t, "a token that may not read logs sees the output",
		strings.Contains(getAs[wire.Host](t, c1, signup, "/v1/hosts/"+host).LastFailure.Message, lastWords), false)
	for _, name := range copiesIn(near) {
		stored, err := os.ReadFile(name)
		rig.Must(t, err)
		rig.Equal(t, "the store has the output in plain text", strings.Contains(string(stored), lastWords), false)
	}

	c1.Run("region", "add", "far", "--store", "file://"+far)
	f1 := c.Join("f1", "worker", "--region", "far")
	c1.Run("host", "move", host, "--region", "far")
	rig.Await(t, "the timeline to change stores", func() bool { return len(copiesIn(near)) == 0 && len(copiesIn(far)) == 1 })
	tells("w1:wake w1:failure", "f1:wake")

	c1.Run("host", "delete", host, "--purge", "--yes")
	rig.Equal(t, "copies in the stores", len(copiesIn(near))+len(copiesIn(far)), 0)
	for _, n := range []*rig.Node{w1, w2, f1} {
		_, err := os.Stat(filepath.Join(n.Data, "hosts", incarnation))
		rig.Equal(t, "a node's folder is gone", os.IsNotExist(err), true)
	}
}

func TestATimelineIsReadWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	server := storetest.S3(t)
	n := rig.Start(t, rig.Options{Flags: []string{"--store", server.URL()}, Env: server.Env()})
	n.Deploy(steady("app"), "a.test")
	n.Run("host", "sleep", "a.test")
	server.SetDown(true)
	defer server.SetDown(false)
	timeline := timelineOf(t, n, "a.test")
	rig.Equal(t, "the events", story(timeline, false), "wake stop")
	rig.Equal(t, "it says that some may be missing", timeline.Incomplete, true)
}
