package edge

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func (g *rig) drainNow() {
	ctx, cancel := context.WithCancel(g.t.Context())
	cancel()
	drained := make(chan struct{})
	go func() {
		g.queue.Drain(ctx, time.Hour)
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(timeout):
		g.t.Fatal("the drain is stuck")
	}
	equal(g.t, "tickets out", g.queue.InFlight(), 0)
}

// flood writes until the path to the client is full, says so, and stays open.
func flood(full *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = c.Close() }()
		if r.Header.Get("Upgrade") != "" {
			say(c, switched)
		} else {
			say(c, "HTTP/1.1 200 OK\r\n\r\n")
		}
		for buf := make([]byte, 64<<10); err == nil; _, err = c.Write(buf) {
			_ = c.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		}
		full.Add(1)
		_, _ = c.Read(make([]byte, 1))
	}
}

func TestAClientThatStopsReadingDoesNotDelayADrain(t *testing.T) {
	var full atomic.Int32
	g := newRig(t, flood(&full))
	plain := g.send(head("GET /")).reply()
	g.send(head("GET /", "Connection: Upgrade", "Upgrade: raw")).reply()
	multiplexed := g.get(newClient(t, 2), "/")
	eventually(t, "all three are stalled", func() bool { return full.Load() == 3 })
	g.drainNow()
	g.awaitNoHandlers()
	wantCut(t, plain.Body)
	wantCut(t, multiplexed.Body)
}

func TestAnHTTP2ClientThatStopsReadingItsSocketDoesNotDelayADrain(t *testing.T) {
	var full atomic.Int32
	g := newRig(t, flood(&full))
	const streams = 12
	client := g.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" +
		"\x00\x00\x06\x04\x00\x00\x00\x00\x00" + "\x00\x04\x7f\xff\xff\xff" + // SETTINGS: the widest stream window
		"\x00\x00\x04\x08\x00\x00\x00\x00\x00" + "\x7f\x00\x00\x00") // WINDOW_UPDATE for the connection
	for i := range streams {
		// HEADERS: GET http://app.test/
		client.send("\x00\x00\x0d\x01\x05\x00\x00\x00" + string(rune(2*i+1)) + "\x82\x86\x84\x01\x08" + hostName)
	}
	eventually(t, "every stream is stalled", func() bool { return full.Load() == streams })
	g.drainNow()
	check(t, client.conn.Close())
	g.awaitNoHandlers()
}

func TestARequestThatADrainCutsBeforeItsResponseGets502(t *testing.T) {
	reached := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		close(reached)
		echo(w, r)
	})
	stalled := g.send(head("POST /", "Content-Length: 9") + "part")
	<-reached
	g.drainNow()
	equal(t, "status", stalled.reply().StatusCode, 502)
}
