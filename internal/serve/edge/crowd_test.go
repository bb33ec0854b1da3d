package edge

import (
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/network/admission"
)

func TestFiveThousandHeldRequestsEachReachAnAppWithASmallBacklogOnce(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		t.Run(network, func(t *testing.T) {
			l, err := net.Listen(network, address)
			check(t, err)
			raw, err := l.(syscall.Conn).SyscallConn()
			check(t, err)
			check(t, raw.Control(func(fd uintptr) { check(t, syscall.Listen(int(fd), 5)) }))
			var seen [5000]atomic.Int32
			app := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if i, err := strconv.Atoi(string(body)); err == nil {
					seen[i].Add(1)
				}
				_, _ = w.Write(body)
			})}
			go func() { _ = app.Serve(l) }()
			t.Cleanup(func() { _ = app.Close() })

			g := newRigWith(t, dialTo(l.Addr()), Options{}, admission.Limits{})
			g.queue.Hold()
			var clients [len(seen)]wire
			for i := range clients {
				body := strconv.Itoa(i)
				clients[i] = g.send(head("POST /", "Content-Length: "+strconv.Itoa(len(body))) + body)
			}
			eventually(t, "all are held", func() bool { return g.queue.Waiting() == len(clients) })
			g.queue.Open(g.target)
			for i, client := range clients {
				check(t, client.conn.SetDeadline(time.Now().Add(2*timeout)))
				equal(t, "answer", client.reply().text(), strconv.Itoa(i))
			}
			for i := range seen {
				equal(t, "times served", seen[i].Load(), 1)
			}
		})
	}
}

// The client and the app share the process, so their cost is in the figure.
func BenchmarkWarmRequest(b *testing.B) {
	g := newRig(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	client, request := g.send(""), head("GET /")
	check(b, client.conn.SetDeadline(time.Time{}))
	b.ReportAllocs()
	for b.Loop() {
		client.send(request)
		equal(b, "body", client.reply().text(), "ok")
	}
}
