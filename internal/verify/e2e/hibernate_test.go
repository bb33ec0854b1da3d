package e2e

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"torpor/internal/verify/rig"
)

func hibernate(t *testing.T, n *rig.Node, host string) {
	t.Helper()
	n.Run("host", "hibernate", host)
	rig.Equal(t, "the state of "+host, n.Host(host).State, "hibernated")
	rig.Equal(t, "its processes are paused", n.Paused(host), true)
}

func TestAnIdleHostHibernatesAndARequestThawsTheSameProcess(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{Config: []string{`hibernate = "50ms"`, `quiet_paths = ["/ping"]`, "[watchdog]", `interval = "10ms"`, `timeout = "5s"`, "failures = 1"}}, ada)
		for _, row := range []string{"a", "b"} {
			n.AwaitState(ada, "hibernated")
			rig.Equal(t, "a quiet path", n.Get(ada, "/ping").Is(t, http.StatusOK).Body, "asleep\n")
			rig.Equal(t, "it is paused", n.Paused(ada), true)
			addRow(t, n, ada, row)
		}
		awaitLog(t, n, ada, "awake again, woken by POST /rows")
		n.AwaitState(ada, "hibernated")
		rig.Contains(t, n.Run("exec", ada, "--", "echo", "beside"), "beside")
		n.AwaitState(ada, "hibernated")
		sleep(t, n, ada)
		hasJournal(t, n, ada, "start app-term app-exit")
		n.Run("host", "hibernate", ada)
		isAsleep(t, n, ada)
		hasRows(t, n, ada, "a b")
	})
}

func TestWritesAcrossTheMomentOfHibernatingAreEachServedOnce(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`hibernate = "2ms"`}}, ada)
	n.AwaitState(ada, "hibernated")
	var rows []string
	for i := range 200 {
		time.Sleep(time.Duration(i%50) * 200 * time.Microsecond) // the sweep itself, not a wait for anything
		rows = append(rows, strconv.Itoa(i))
		addRow(t, n, ada, rows[i])
	}
	hasEachRowOnce(t, n, ada, rows)
	rig.Equal(t, "starts", n.Count(ada, "start"), 1)
}

func TestAHibernatedHostGetsANewBuildAtItsNextWake(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Args: []string{"-version", "old"}}, ada, bob)
	addRow(t, n, bob, "kept")
	hibernate(t, n, bob)
	n.Run("deploy", n.Folder(rig.App{Args: []string{"-version", "new"}}))
	n.AwaitState(bob, "asleep")
	hasJournal(t, n, bob, "start app-term app-exit")
	rig.Equal(t, "the version", n.Info(bob).Version, "new")
	hasRows(t, n, bob, "kept")
}

func TestAScheduleThawsAHibernatedHost(t *testing.T) {
	midnight := lastSunday(time.June)
	n := startAt(t, midnight)
	n.Deploy(rig.App{Config: []string{schedule("@hourly", "UTC", "/tick")}}, ada)
	hibernate(t, n, ada)
	n.SetClock(midnight.Add(time.Hour))
	awaitEvent(t, n, ada, "tick", 1)
	rig.Equal(t, "starts", n.Count(ada, "start"), 1)
}

func TestAHibernatedHostKeepsItsRowsThroughEachKindOfEnd(t *testing.T) {
	inBothContainments(t, func(t *testing.T, n *rig.Node, _ string) {
		n.Deploy(rig.App{}, ada)
		rest := func(row string) {
			addRow(t, n, ada, row)
			hibernate(t, n, ada)
		}
		rest("fence")
		fence(n, ada, "1")
		hasNoProcess(t, n, ada)
		unfence(n, ada, "1")

		rest("shutdown")
		n.Shutdown()
		hasNoProcess(t, n, ada)
		n.Restart()
		hasJournal(t, n, ada, "start app-term app-exit start app-term app-exit")

		rest("kill")
		n.Kill()
		n.Restart()
		hasRows(t, n, ada, "fence shutdown kill")
		rig.Equal(t, "processes", len(n.Processes(ada)), 1)
	})
}

func TestAHibernatedHostIsTheFirstToStopForRoom(t *testing.T) {
	n := start(t, "--max-awake", "2")
	const cyd = "cyd.localhost"
	n.Deploy(rig.App{}, ada, bob, cyd)
	n.Info(bob)
	hibernate(t, n, bob)
	n.Info(cyd)
	isAsleep(t, n, bob)
	rig.Equal(t, "the state of the host that was used before", n.Host(ada).State, "awake")
}

func TestAThousandWebSocketsStayOpenThroughAHibernation(t *testing.T) {
	n := start(t, "--max-connections-per-host", "1100")
	n.Deploy(rig.App{Config: []string{`streams = "hibernate"`, `hibernate = "100ms"`}}, ada)
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Timeout)
	defer cancel()
	// The stream must last as long as the sockets, which is longer than the rig allows one request.
	events, err := new(http.Transport).RoundTrip(n.Request(http.MethodGet, ada, "/events?type=text/event-stream", "").WithContext(ctx))
	rig.Must(t, err)
	defer func() { _ = events.Body.Close() }()
	rig.Equal(t, "the stream's status", events.StatusCode, http.StatusOK)
	conns, echoes := make([]*websocket.Conn, 1000), make(chan string, 1000)
	for i := range conns {
		conn, _, err := websocket.Dial(ctx, "ws://"+n.Edge+"/socket", &websocket.DialOptions{Host: ada}) //nolint:bodyclose // the connection owns it
		rig.Must(t, err)
		defer func() { _ = conn.CloseNow() }()
		conns[i] = conn
		go func() {
			_, echo, _ := conn.Read(ctx) // a failure shows as an empty echo
			echoes <- string(echo)
		}()
	}
	n.AwaitState(ada, "hibernated")
	thaws := func() int { return strings.Count(n.Run("logs", ada), "awake again") }
	before := thaws()
	for _, conn := range conns {
		rig.Must(t, conn.Ping(ctx))
	}
	rig.Equal(t, "the app is paused after the pings", n.Paused(ada), true)
	rig.Equal(t, "thaws", thaws(), before)

	for i, conn := range conns {
		rig.Must(t, conn.Write(ctx, websocket.MessageText, []byte(strconv.Itoa(i))))
		rig.Equal(t, "the echo", <-echoes, strconv.Itoa(i))
	}
	n.AwaitState(ada, "hibernated")
	n.Post(ada, "/events", "news").Is(t, http.StatusOK)
	lines := bufio.NewScanner(events.Body)
	for lines.Scan() && lines.Text() == ":" {
		t.Log("the edge sent a heartbeat")
	}
	rig.Equal(t, "the event", lines.Text(), "data: news")
	rig.Equal(t, "starts", n.Count(ada, "start"), 1)
}

func TestARestartOfAnAppReachesItsHibernatedHosts(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	hibernate(t, n, ada)
	n.Run("maintenance", "set", "--enabled", "on")
	n.Run("maintenance", "run", "--app", "app")
	awaitEvent(t, n, ada, "app-exit", 1)
}

func TestARolloutSwapsAHibernatedHostThatIsAlwaysOn(t *testing.T) {
	n := start(t)
	release := func(version string) rig.App {
		return rig.App{Args: []string{"-version", version}, Config: []string{`idle = "never"`}}
	}
	n.Deploy(release("old"), ada, bob)
	n.Info(bob)
	hibernate(t, n, ada)
	hibernate(t, n, bob)
	n.Run("deploy", n.Folder(release("new")))
	for _, host := range []string{ada, bob} {
		rig.Equal(t, "starts of "+host+" when the deploy ends", n.Count(host, "start"), 2)
		rig.Equal(t, "the version", n.Info(host).Version, "new")
	}
}
