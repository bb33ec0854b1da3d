package edge

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func duplexEcho(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	if r.Header.Get("Expect") != "" {
		w.WriteHeader(http.StatusContinue)
	}
	say(w, "")
	for buf := make([]byte, 64); ; {
		n, err := r.Body.Read(buf)
		say(w, string(buf[:n]))
		if err != nil {
			return
		}
	}
}

func TestBodiesFlowBothWaysAtOnce(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for _, length := range []int64{-1, 6} {
			g := newRig(t, duplexEcho)
			body, feed := io.Pipe()
			req := g.request(http.MethodPost, "/", body)
			req.ContentLength = length
			// The HTTP/2 client heeds no timeout while it waits for its own body.
			defer time.AfterFunc(timeout, func() { _ = feed.Close() }).Stop()
			res := g.do(client, req)
			say(feed, "one")
			expect(t, res.Body, "one")
			say(feed, "two")
			check(t, feed.Close())
			equal(t, "rest", res.text(), "two")
		}
	})
}

func TestAnEarlyResponseArrivesWhileTheUploadIsUnfinished(t *testing.T) {
	g := newRig(t, scripted("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"))
	res := g.send(head("POST /", "Content-Length: 100000000") + "start").reply()
	equal(t, "HTTP/1", res.text(), "no")
	equal(t, "closes the connection", res.Close, true)
	upload := g.request(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", 32<<20)))
	equal(t, "HTTP/2", g.do(newClient(t, 2), upload).text(), "no")
	g.awaitNoHandlers()
}

func TestAHeaderDoesNotWaitForItsBody(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "4")
			say(w, "")
			<-r.Context().Done()
		})
		equal(t, "length", g.get(client, "/").ContentLength, 4)
		equal(t, "HEAD length", g.do(client, g.request(http.MethodHead, "/", nil)).ContentLength, 4)
	})
}

func TestEverySpellingOfAnEventStreamIsFlushedAndCutByADrain(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for _, kind := range []string{
			"text/event-stream", "text/event-stream; charset=utf-8", "Text/Event-Stream;charset=UTF-8", " text/event-stream ;;",
		} {
			events := make(chan string, 1)
			g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", kind)
				for say(w, ""); ; {
					select {
					case event := <-events:
						say(w, event)
					case <-r.Context().Done():
						return
					}
				}
			})
			res := g.get(client, "/")
			for _, event := range []string{"data: 1\n\n", "data: 2\n\n"} {
				events <- event
				expect(t, res.Body, event)
			}
			g.drainStreams()
			wantCut(t, res.Body)
		}
	})
}

// drainStreams fails unless all that is in flight counts as a stream.
func (g *rig) drainStreams() {
	ctx, cancel := context.WithTimeout(g.t.Context(), timeout)
	defer cancel()
	g.queue.Drain(ctx, 0)
	check(g.t, ctx.Err())
	g.awaitNoHandlers()
}

func webSocketEcho(w http.ResponseWriter, r *http.Request) {
	c, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = c.CloseNow() }()
	for {
		kind, message, err := c.Read(context.Background())
		if err != nil || c.Write(context.Background(), kind, message) != nil {
			return
		}
	}
}

func TestAWebSocketHoldsItsPassUntilItIsClosedOrDrained(t *testing.T) {
	for _, drained := range []bool{false, true} {
		g := newRig(t, webSocketEcho)
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		c, res, err := websocket.Dial(ctx, "ws://"+g.addr, &websocket.DialOptions{Host: hostName}) //nolint:bodyclose // the socket owns it
		check(t, err)
		equal(t, "Torpor-Build", res.Header.Get("Torpor-Build"), "b1")
		for _, message := range []string{"hello", strings.Repeat("x", 30000)} {
			check(t, c.Write(ctx, websocket.MessageText, []byte(message)))
			_, got, err := c.Read(ctx)
			check(t, err)
			equal(t, "echoed", string(got) == message, true)
		}
		equal(t, "tickets out", g.queue.InFlight(), 1)
		if drained {
			g.drainStreams()
			_, _, err = c.Read(ctx)
			equal(t, "cut", err != nil && ctx.Err() == nil, true)
			_ = c.CloseNow()
		} else {
			check(t, c.Close(websocket.StatusNormalClosure, ""))
		}
		eventually(t, "the ticket is back", func() bool { return g.queue.InFlight() == 0 })
	}
}

const switched = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n"

func TestATunnelCarriesEarlyBytesAndAHalfClose(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		if c, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			say(c, switched+"hello ")
			all, _ := io.ReadAll(buffered)
			say(c, string(all))
			_ = c.Close()
		}
	})
	client := g.send(head("GET /", "Connection: keep-alive, Upgrade", "Upgrade: raw") + "early ")
	equal(t, "status", client.reply().StatusCode, 101)
	client.send("late")
	check(t, client.conn.CloseWrite())
	got, err := io.ReadAll(client)
	check(t, err)
	equal(t, "tunnelled", string(got), "hello early late")
}
