package edge

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"torpor/internal/network/admission"
)

// gated holds back what it has read until the test gives a verdict. It turns
// each '#' into '+', so a byte that goes around Read shows at the client. It
// keeps the socket's WriteTo and SyscallConn, which is what would allow that.
type gated struct {
	*net.TCPConn
	gate   *gate
	closed chan struct{}
	once   sync.Once
}

var _ syscall.Conn = (*gated)(nil)

func (c *gated) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if n == 0 {
		return 0, err
	}
	c.gate.blocked <- struct{}{}
	select {
	case err := <-c.gate.verdicts:
		if err == nil {
			copy(p, strings.ReplaceAll(string(p[:n]), "#", "+"))
		}
		return n, err
	case <-c.closed:
		c.gate.cancelled <- struct{}{}
		return 0, net.ErrClosed
	}
}

func (c *gated) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.TCPConn.Close()
}

// gate is a rig whose app sends what the test tells it to.
type gate struct {
	*rig
	script             chan string
	verdicts           chan error
	blocked, cancelled chan struct{}
}

func newGate(t *testing.T) *gate {
	g := &gate{
		script: make(chan string, 8), verdicts: make(chan error, 8),
		blocked: make(chan struct{}, 8), cancelled: make(chan struct{}, 1),
	}
	app := serveApp(t, func(w http.ResponseWriter, _ *http.Request) {
		if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
			for text := range g.script {
				say(c, text)
			}
			_ = c.Close()
		}
	})
	t.Cleanup(func() { close(g.script) })
	g.rig = newRigWith(t, func(ctx context.Context) (net.Conn, error) {
		c, err := app(ctx)
		if err != nil {
			return nil, err
		}
		return &gated{TCPConn: c.(*net.TCPConn), gate: g, closed: make(chan struct{})}, nil
	}, Options{}, admission.Limits{})
	return g
}

var notSaved = &admission.Refusal{Reason: "not-saved"}

// hold returns once the app has sent text and Read is holding it back.
func (g *gate) hold(text string) {
	g.t.Helper()
	g.script <- text
	eventually(g.t, "Read holds the app's bytes", func() bool { return len(g.blocked) > 0 })
	<-g.blocked
}

func (g *gate) emit(text string, verdict error) {
	g.t.Helper()
	g.hold(text)
	g.verdicts <- verdict
}

const chunkedHead = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestEveryPartOfAResponsePassesThroughRead(t *testing.T) {
	g := newGate(t)
	client := g.send(head("GET /"))
	g.emit("HTTP/1.1 103 Early Hints\r\nLink: #\r\n\r\n", nil)
	equal(t, "hint", client.reply().Header.Get("Link"), "+")
	g.emit("HTTP/1.1 200 OK\r\nMark: #\r\nTransfer-Encoding: chunked\r\n\r\n", nil)
	res := client.reply()
	equal(t, "header", res.Header.Get("Mark"), "+")
	g.emit("3\r\n###\r\n", nil)
	expect(t, res.Body, "+++")
	g.emit("0\r\nSum: #\r\n\r\n", nil)
	equal(t, "rest", res.text(), "")
	equal(t, "trailer", res.Trailer.Get("Sum"), "+")
}

func TestLargeBodiesAndWebSocketFramesPassThroughRead(t *testing.T) {
	for _, opening := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		g := newGate(t)
		g.blocked = make(chan struct{}, 1<<20)
		close(g.verdicts)
		g.script <- opening + strings.Repeat("#", 1e6)
		client := g.send(head("GET /", "Connection: Upgrade", "Upgrade: websocket"))
		client.reply()
		got, err := io.ReadAll(io.LimitReader(client, 1e6))
		check(t, err)
		equal(t, "bytes that passed through Read", strings.Count(string(got), "+"), 1e6)
	}
}

func TestARefusalBeforeTheHeaderIsWholeGives503(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for _, saved := range []string{"", "HTTP/1.1 103 Early Hints\r\n\r\n", "HTTP/1.1 2", "HTTP/1.1 200 OK\r\nSet-Coo"} {
			g := newGate(t)
			go func() {
				if saved != "" {
					g.emit(saved, nil)
				}
				g.emit("HTTP/1.1 200 OK\r\nMark: #\r\nContent-Length: 1\r\n\r\n#", notSaved)
			}()
			res := g.do(client, g.request(http.MethodPost, "/", strings.NewReader("write")))
			res.wantRefusal("not-saved", "1")
			equal(t, "the app's header", res.Header.Get("Mark"), "")
			equal(t, "admissions", g.admits.Load(), 1)
		}
	})
}

func TestARefusalAfterTheHeaderCutsTheResponse(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for saved, unsaved := range map[string]string{
			"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok": "#",
			"HTTP/1.1 200 OK\r\n\r\nok":                      "#",
			chunkedHead + "2\r\nok\r\n":                      "1\r\n#\r\n0\r\n\r\n",
			chunkedHead + "2\r\nok\r\n0\r\n":                 "Sum: #\r\n\r\n",
		} {
			g := newGate(t)
			go g.emit(saved, nil)
			res := g.get(client, "/")
			g.emit(unsaved, notSaved)
			equal(t, "only saved bytes arrived", strings.HasPrefix("ok", wantCut(t, res.Body)), true)
			equal(t, "trailers", len(res.Trailer), 0)
		}
	})
}

func TestARefusalResetsATunnel(t *testing.T) {
	g := newGate(t)
	client := g.send(head("GET /", "Connection: Upgrade", "Upgrade: raw"))
	g.emit(switched+"ok", nil)
	client.reply()
	expect(t, client, "ok")
	g.emit("#", notSaved)
	equal(t, "unsaved bytes", wantCut(t, client), "")
	g.awaitNoHandlers()
}

func TestABlockedReadIsCancelledByClosingTheConnection(t *testing.T) {
	for name, end := range map[string]func(*gate, wire){
		"the client leaves": func(g *gate, client wire) {
			check(g.t, client.conn.SetLinger(0))
			check(g.t, client.conn.Close())
		},
		"a drain cuts":    func(g *gate, _ wire) { g.drainNow() },
		"the pool closes": func(g *gate, _ wire) { g.target.Transport.(interface{ Close() }).Close() },
	} {
		t.Run(name, func(t *testing.T) {
			for _, saved := range []string{"", chunkedHead, switched} {
				g := newGate(t)
				client := g.send(head("GET /", "Connection: Upgrade", "Upgrade: raw"))
				if saved != "" {
					g.emit(saved, nil)
					client.reply()
				}
				g.hold("#")
				end(g, client)
				eventually(t, "Read is cancelled", func() bool { return len(g.cancelled) == 1 })
				g.awaitNoHandlers()
			}
		})
	}
}
