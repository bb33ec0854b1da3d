package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"torpor/internal/verify/rig"
)

// The app sends an event only after the one before it has arrived, so any
// buffering on the way stalls the test.
func TestEachServerSentEventArrivesAtOnce(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	for i, kind := range []string{"text/event-stream", "text/event-stream; charset=utf-8", "Text/Event-Stream;x=y"} {
		stream := n.Stream(n.Request(http.MethodGet, ada, "/events?type="+url.QueryEscape(kind), ""))
		for _, event := range []string{"one", "two", "three"} {
			n.Post(ada, "/events", event).Is(t, http.StatusOK)
			arrives(t, stream, "data: "+event+"\n\n")
		}
		rig.Must(t, stream.Close())
		awaitEvent(t, n, ada, "stream-closed", i+1)
	}
}

func arrives(t *testing.T, stream io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(stream, got)
	rig.Must(t, err)
	rig.Equal(t, "the stream's next bytes", string(got), want)
}

func TestAWebSocketAloneKeepsAHostAwakeUntilItCloses(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada, bob)
	n.AwaitState(ada, "asleep")
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, "ws://"+n.Edge+"/socket", &websocket.DialOptions{Host: ada}) //nolint:bodyclose // the connection owns it
	rig.Must(t, err)
	defer func() { _ = conn.CloseNow() }()

	outlastIdle(n, bob)
	rig.Equal(t, "the state", n.Host(ada).State, "awake")
	rig.Must(t, conn.Write(ctx, websocket.MessageText, []byte("still there?")))
	_, echo, err := conn.Read(ctx)
	rig.Must(t, err)
	rig.Equal(t, "the echo", string(echo), "still there?")

	rig.Must(t, conn.Close(websocket.StatusNormalClosure, ""))
	n.AwaitState(ada, "asleep")
}

func TestBodiesStreamBothWaysThroughAWakeAndEndWithTrailers(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	upload, send := io.Pipe()
	defer func() { _ = send.Close() }()
	req := n.Request(http.MethodPost, ada, "/echo", "")
	req.Body, req.GetBody, req.ContentLength = upload, nil, -1
	go func() { _, _ = io.WriteString(send, "first") }() // a failure shows as a missing echo
	echo := n.Stream(req)
	arrives(t, echo, "first")
	_, err := io.WriteString(send, "second")
	rig.Must(t, err)
	arrives(t, echo, "second")
	rig.Must(t, echo.Close())

	whole := n.Post(ada, "/echo", "12345").Is(t, http.StatusOK)
	rig.Equal(t, "the trailer", whole.Trailer.Get("Echoed-Bytes"), "5")
}

func TestTheAppSeesItsOwnHostAndTheEdgesForwardedHeaders(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	req := n.Request(http.MethodGet, ada+":8080", "/headers", "")
	req.Header.Set("X-Forwarded-For", "203.0.113.9")
	req.Header.Set("X-Forwarded-Proto", "https")
	req.Header.Set("X-Forwarded-Host", "other.example")
	seen := rig.Decode[http.Header](t, n.Do(req).Is(t, http.StatusOK).Body)
	rig.Equal(t, "Host", seen.Get("Host"), ada+":8080")
	rig.Equal(t, "X-Forwarded-Host", seen.Get("X-Forwarded-Host"), ada+":8080")
	rig.Equal(t, "X-Forwarded-Proto", seen.Get("X-Forwarded-Proto"), "http")
	if client := strings.Join(seen.Values("X-Forwarded-For"), ","); !net.ParseIP(client).IsLoopback() {
		t.Fatalf("X-Forwarded-For is %q, want the client's own address alone", client)
	}
}

func TestABodyThatEndsWithItsConnectionIsCutIfTheAppCrashes(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	rig.Equal(t, "the whole body", n.Get(ada, "/unframed").Is(t, http.StatusOK).Body, "first half, second half")
	if reply := n.Get(ada, "/unframed?crash"); reply.Err == nil && reply.Status == http.StatusOK {
		t.Errorf("%q passes for the whole body", reply.Body)
	}
}
