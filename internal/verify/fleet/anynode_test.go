package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAnyNodeStandsForTheWholeCluster(t *testing.T) {
	c, c1 := found(t, "control")
	w1 := c.Join("w1", "worker")
	c.Join("w2", "worker,edge")
	e1, e2 := c.Join("e1", "edge"), c.Join("e2", "edge", "--trusted-proxies", "127.0.0.0/8")
	e1.Run("deploy", e1.Folder(rig.App{Args: []string{"-say", "hello from the app"}}))
	create(e1, ada, "--node", "w1")

	readsItsWrites(t, c)
	passesHeaders(t, e1, e2)
	passesStreams(t, e1)

	for _, via := range []*rig.Node{c1, c.Node("w2"), e1} {
		rig.Contains(t, via.Run("logs", ada), "hello from the app")
		rig.Equal(t, "exec through "+via.Name, via.Run("exec", ada, "--", "sh", "-c", `echo "$TORPOR_HOST"`), ada+"\n")
		via.Try("exec", ada, "--", "sh", "-c", "exit 7").Exits(t, 7)
	}
	rig.Equal(t, "the holder", w1.Host(ada).Node, "w1")
}

func readsItsWrites(t *testing.T, c *rig.Cluster) {
	for i, via := range c.Nodes {
		host := fmt.Sprintf("via%d.localhost", i)
		postHost(via, host).Is(t, http.StatusCreated)
		c.Node("e1").Get(host, "/").Is(t, http.StatusOK)
		for _, reader := range c.Nodes {
			reader.Host(host)
		}
		via.Call(http.MethodDelete, "/v1/hosts/"+host, "").Is(t, http.StatusNoContent)
		for _, reader := range c.Nodes {
			reader.Call(http.MethodGet, "/v1/hosts/"+host, "").Is(t, http.StatusNotFound)
		}
	}
}

func passesHeaders(t *testing.T, plain, trusting *rig.Node) {
	ask := func(edge *rig.Node) (seen, answered http.Header) {
		req := edge.Request(http.MethodGet, ada+":8080", "/headers", "")
		req.Header.Set("X-Forwarded-For", "203.0.113.9")
		req.Header.Set("X-Forwarded-Proto", "https")
		req.Header.Set("X-Forwarded-Host", "other.example")
		reply := edge.Do(req).Is(t, http.StatusOK)
		return rig.Decode[http.Header](t, reply.Body), reply.Header
	}
	forwarded := func(h http.Header) string {
		return fmt.Sprint(h["Host"], h["X-Forwarded-Host"], h["X-Forwarded-Proto"], h["X-Forwarded-For"])
	}
	seen, cold := ask(plain)
	rig.Equal(t, "what the app saw", forwarded(seen), "[ada.localhost:8080] [ada.localhost:8080] [http] [127.0.0.1]")
	for name := range seen {
		if strings.HasPrefix(name, "Torpor-") {
			t.Errorf("the nodes' own header %s reached the app", name)
		}
	}
	rig.Equal(t, "Torpor-Build", fmt.Sprint(cold["Torpor-Build"]), "["+plain.Host(ada).Build+"]")
	rig.Equal(t, "Torpor-Wake headers after a wake", len(cold["Torpor-Wake"]), 1)

	seen, warm := ask(trusting)
	rig.Equal(t, "what the app saw from a trusted proxy", forwarded(seen), "[ada.localhost:8080] [other.example] [https] [203.0.113.9, 127.0.0.1]")
	rig.Equal(t, "Torpor-Wake headers with no wake", len(warm["Torpor-Wake"]), 0)

	trusting.Run("host", "stop", ada)
	plain.Get(ada, "/").Refused(t, "stopped")
	trusting.Run("host", "start", ada)
}

// Each piece is sent only once the one before it has arrived, so any buffering stalls the test.
func passesStreams(t *testing.T, edge *rig.Node) {
	events := edge.Stream(edge.Request(http.MethodGet, ada, "/events?type="+url.QueryEscape("text/event-stream"), ""))
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, "ws://"+edge.Edge+"/socket", &websocket.DialOptions{Host: ada}) //nolint:bodyclose // the connection owns it
	rig.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	for _, word := range []string{"one", "two"} {
		edge.Post(ada, "/events", word).Is(t, http.StatusOK)
		event := make([]byte, len("data: one\n\n"))
		_, err := io.ReadFull(events, event)
		rig.Must(t, err)
		rig.Equal(t, "the event", string(event), "data: "+word+"\n\n")

		rig.Must(t, socket.Write(ctx, websocket.MessageText, []byte(word)))
		_, echo, err := socket.Read(ctx)
		rig.Must(t, err)
		rig.Equal(t, "the echo", string(echo), word)
	}
	rig.Must(t, events.Close())

	upload := make([]byte, 32<<20)
	_, _ = rand.Read(upload) // it never fails
	echo := edge.Post(ada, "/echo", string(upload))
	rig.Must(t, echo.Err)
	rig.Equal(t, "the echo is the upload", echo.Body == string(upload), true)
	rig.Equal(t, "the trailer", echo.Trailer.Get("Echoed-Bytes"), fmt.Sprint(len(upload)))
}

func TestAnEdgeWithAStaleRouteFailsNoRequest(t *testing.T) {
	c, c1 := found(t, "control,worker")
	c.Join("w1", "worker")
	e1 := c.Join("e1", "edge")
	deploy(c1)
	create(c1, ada, "--node", "c1")
	addRow(t, e1, ada, "before")

	// While its log takes no entry, the edge still believes in the first holder.
	catchUp := e1.Failpoint("raft-disk", "node")
	e1.AwaitFailpoint("raft-disk", "node")
	rig.Equal(t, "the holder", rig.JSON[wire.Host](c1, "host", "move", ada, "--node", "w1").Node, "w1")
	stale := rig.Background(func() rig.Reply { return e1.Post(ada, "/rows", "after") })
	rig.Await(t, "the edge to hold the request", func() bool { return e1.Metric("torpor_requests_waiting") == 1 })
	catchUp()
	stale().Is(t, http.StatusOK)
	hasRows(t, e1, ada, "before", "after")
}
