package edge

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/network/admission"
	"torpor/internal/serve/clientconn"
)

// shortStall also runs while the edge itself waits for a core in the middle of a write, so it is well above that wait.
const shortStall = 500 * time.Millisecond

// overEachRoute gives test an edge that cuts stalls soon, and the rig that has the app: the same one, and then another node's.
func overEachRoute(t *testing.T, app http.HandlerFunc, test func(t *testing.T, near, far *rig)) {
	t.Parallel()
	opts := Options{StallTimeout: shortStall}
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		g := newRigWith(t, serveApp(t, app), opts, admission.Limits{})
		test(t, g, g)
	})
	t.Run("relayed", func(t *testing.T) {
		t.Parallel()
		near, far := newRelayWith(t, app, opts)
		test(t, near, far)
	})
}

func writeUntilCut(w io.Writer) {
	for piece := make([]byte, 32<<10); ; {
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

func (g *rig) awaitStalls(count float64) {
	g.t.Helper()
	eventually(g.t, "the client is cut", func() bool { return g.metric("torpor_edge_stalls_total") == count })
}

func TestAClientThatStallsInAnUploadGets408(t *testing.T) {
	overEachRoute(t, echo, func(t *testing.T, near, far *rig) {
		overBothProtocols(t, func(t *testing.T, client *http.Client) {
			body, feed := io.Pipe()
			defer func() { _ = feed.Close() }()
			res := near.do(client, near.request(http.MethodPost, "/", body))
			equal(t, "status", res.StatusCode, http.StatusRequestTimeout)
			equal(t, "body", res.text(), stalledUpload+"\n")
		})
		far.awaitNoHandlers()
		near.awaitStalls(2)
	})
}

func TestAClientThatNeverReadsItsDownloadIsCut(t *testing.T) {
	overEachRoute(t, func(w http.ResponseWriter, _ *http.Request) { writeUntilCut(w) }, func(t *testing.T, near, far *rig) {
		for major := 1; major <= 2; major++ {
			res := near.get(newClient(t, major), "/")
			near.awaitStalls(float64(major))
			far.awaitNoHandlers()
			_, err := io.Copy(io.Discard, res.Body)
			equal(t, "the client sees an error", err != nil, true)
		}
	})
}

func TestAClientThatNeverReadsItsTunnelIsCut(t *testing.T) {
	app := func(w http.ResponseWriter, _ *http.Request) {
		if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
			say(c, switched)
			writeUntilCut(c)
			_ = c.Close()
		}
	}
	overEachRoute(t, app, func(_ *testing.T, near, far *rig) {
		near.send(head("GET /", "Connection: Upgrade", "Upgrade: raw"))
		near.awaitStalls(1)
		far.awaitNoHandlers()
	})
}

func TestWaitingForAWakeOrForASilentAppIsNoStall(t *testing.T) {
	t.Parallel()
	speak := make(chan struct{})
	g := newRigWith(t, serveApp(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/socket":
			c, buffered, err := http.NewResponseController(w).Hijack()
			if err == nil {
				say(c, switched)
				_, _ = io.Copy(c, buffered)
				_ = c.Close()
			}
			return
		case "/stream":
			say(w, "first")
			<-speak
		case "/late":
			<-speak
		}
		say(w, "last")
	}), Options{StallTimeout: shortStall}, admission.Limits{})
	kept, late, socket := g.send(head("GET /")), g.send(head("GET /late")), g.send(head("GET /socket", "Connection: Upgrade", "Upgrade: raw"))
	equal(t, "the first answer", kept.reply().text(), "last")
	equal(t, "the upgrade", socket.reply().StatusCode, http.StatusSwitchingProtocols)
	streams := []reply{g.get(newClient(t, 1), "/stream"), g.get(newClient(t, 2), "/stream")}
	eventually(t, "all have reached the app", func() bool { return g.queue.InFlight() == 4 })
	g.queue.Hold()
	held := g.send(head("POST /", "Content-Length: 4") + "body")
	eventually(t, "a request waits", func() bool { return g.queue.Waiting() == 1 })

	// Clients that do stall show that the limit has gone by, twice over.
	clock := newRigWith(t, serveApp(t, echo), Options{StallTimeout: 2 * shortStall}, admission.Limits{})
	equal(t, "the stalled client", clock.send(head("POST /", "Content-Length: 4")).reply().StatusCode, http.StatusRequestTimeout)

	close(speak)
	g.queue.Open(g.target)
	kept.send(head("GET /"))
	for _, client := range []wire{kept, late, held} {
		equal(t, "the answer", client.reply().text(), "last")
	}
	for _, stream := range streams {
		equal(t, "the stream", stream.text(), "firstlast")
	}
	socket.send("hello")
	expect(t, socket, "hello")
	equal(t, "stalls", g.metric("torpor_edge_stalls_total"), 0)
}

func TestProgressInOneDirectionKeepsTheOtherFromStalling(t *testing.T) {
	c := &client{ResponseWriter: httptest.NewRecorder(), server: NewServer(nil, Options{StallTimeout: time.Hour})}
	defer c.stopWatching()
	c.beginWait(&c.reads)
	c.progressed = longAgo
	check(t, c.FlushError())
	c.cutIfStalled()
	equal(t, "stalled after a write", c.hasStalled(), false)
	c.progressed = longAgo
	c.cutIfStalled()
	equal(t, "stalled with none", c.hasStalled(), true)
}

func TestAClientThatSendsAllFirstGetsAnEarlyAnswer(t *testing.T) {
	const size = 20 << 20
	app := scripted("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
	relayed, _ := newRelay(t, app)
	refusing := newRig(t, app)
	refusing.queue.Refuse(admission.Refusal{Reason: "fenced"})
	body := strings.Repeat("x", size)
	for g, status := range map[*rig]int{newRig(t, app): 413, relayed: 413, refusing: 503} {
		client := g.send(head("POST /", "Content-Length: "+strconv.Itoa(size)))
		client.send(body)
		equal(t, "status", client.reply().StatusCode, status)
	}
}

func TestAnUnwantedUploadThatStallsGivesUpItsConnection(t *testing.T) {
	t.Parallel()
	for _, length := range []string{"100", "100000000"} {
		pool := clientconn.NewPool(1)
		app := serveApp(t, scripted("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"))
		g := newRigOn(t, pool, app, Options{StallTimeout: shortStall}, admission.Limits{})
		g.send(head("POST /", "Content-Length: "+length) + "start").reply()
		eventually(t, "the connection is closed", func() bool { return pool.Open() == 0 })
	}
}
