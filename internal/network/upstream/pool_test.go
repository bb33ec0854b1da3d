package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// oneThreadApp serves one connection at a time. It calls answer for each
// request, and hangs up when that returns false.
func oneThreadApp(t *testing.T, answer func(net.Conn, *http.Request) bool) (pool *Pool, accepted *atomic.Int32) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	accepted = new(atomic.Int32)
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			accepted.Add(1)
			for reader := bufio.NewReader(c); ; {
				req, err := http.ReadRequest(reader)
				if err != nil {
					break
				}
				if _, err := io.Copy(io.Discard, req.Body); err != nil || !answer(c, req) {
					break
				}
			}
			_ = c.Close()
		}
	}()
	pool = NewPool(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	})
	t.Cleanup(func() {
		pool.Close()
		_ = l.Close()
	})
	return pool, accepted
}

func say(c net.Conn, text string) bool {
	_, err := io.WriteString(c, text)
	return err == nil
}

func fetch(pool *Pool, method, path string, body io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://app.test"+path, body)
	if err != nil {
		return "", err
	}
	res, err := pool.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	return string(text), err
}

func wantOK(t *testing.T, pool *Pool, path string) {
	t.Helper()
	if text, err := fetch(pool, http.MethodGet, path, nil); text != "ok" || err != nil {
		t.Errorf("GET %s: %q, %v", path, text, err)
	}
}

func TestRequestsInTurnShareOneConnection(t *testing.T) {
	pool, accepted := oneThreadApp(t, func(c net.Conn, _ *http.Request) bool { return say(c, okResponse) })
	for range 20 {
		wantOK(t, pool, "/")
	}
	if n := accepted.Load(); n != 1 {
		t.Fatalf("%d connections", n)
	}
}

func TestARequestThatDiesOnAReusedConnectionIsNotSentAgain(t *testing.T) {
	for method, body := range map[string]io.Reader{http.MethodGet: nil, http.MethodPost: strings.NewReader("x")} {
		var seen atomic.Int32
		pool, _ := oneThreadApp(t, func(c net.Conn, r *http.Request) bool {
			if r.URL.Path == "/die" {
				seen.Add(1)
				return false
			}
			return say(c, okResponse)
		})
		wantOK(t, pool, "/")
		_, err := fetch(pool, method, "/die", body)
		wantOK(t, pool, "/")
		if err == nil || errors.Is(err, ErrNotSent) || seen.Load() != 1 {
			t.Errorf("%s: seen %d times, error %v", method, seen.Load(), err)
		}
	}
}

func TestAnIdleConnectionThatTheAppSpoiledIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(net.Conn) bool{
		"closed":      func(c net.Conn) bool { return c.Close() == nil },
		"stray bytes": func(c net.Conn) bool { return say(c, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		conns := make(chan net.Conn, 2)
		pool, accepted := oneThreadApp(t, func(c net.Conn, _ *http.Request) bool {
			conns <- c
			return say(c, okResponse)
		})
		wantOK(t, pool, "/")
		pool.mu.Lock()
		idle := pool.idle[0]
		pool.mu.Unlock()
		if !spoil(<-conns) {
			t.Fatalf("%s: the connection was already gone", name)
		}
		for idle.openAndSilent() {
			time.Sleep(time.Millisecond)
		}
		wantOK(t, pool, "/")
		if n := accepted.Load(); n != 2 {
			t.Errorf("%s: %d connections", name, n)
		}
	}
}

func TestARequestThatWasNotSentKeepsItsBody(t *testing.T) {
	refusing := NewPool(func(context.Context) (net.Conn, error) { return nil, syscall.ECONNREFUSED })
	unwritable := NewPool(func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		return near, far.Close()
	})
	closed := NewPool(nil)
	closed.Close()
	for name, pool := range map[string]*Pool{"refusing": refusing, "unwritable": unwritable, "closed": closed} {
		body := strings.NewReader("payload")
		if _, err := fetch(pool, http.MethodPost, "/", body); !errors.Is(err, ErrNotSent) || body.Len() != len("payload") {
			t.Errorf("%s: %d bytes left, error %v", name, body.Len(), err)
		}
	}
}

func TestAnEndlessResponseHeaderIsRefused(t *testing.T) {
	pool, _ := oneThreadApp(t, func(c net.Conn, _ *http.Request) bool {
		return say(c, "HTTP/1.1 200 OK\r\nX: "+strings.Repeat("x", 2*maxHeaderBytes))
	})
	if _, err := fetch(pool, http.MethodGet, "/", nil); !errors.Is(err, errHeaderTooLarge) {
		t.Fatal(err)
	}
}

// Steady traffic keeps the first connection from ever expiring, so the second
// is answered only if the pool gives the first up.
func TestAServerWithOneThreadGetsToEveryConnection(t *testing.T) {
	busy, release := make(chan struct{}), make(chan struct{})
	pool, _ := oneThreadApp(t, func(c net.Conn, r *http.Request) bool {
		if r.URL.Path == "/slow" {
			close(busy)
			<-release
		}
		return say(c, okResponse)
	})
	var done atomic.Bool
	var steady, queued sync.WaitGroup
	steady.Go(func() {
		for wantOK(t, pool, "/slow"); !done.Load() && !t.Failed(); {
			wantOK(t, pool, "/")
		}
	})
	<-busy
	for range 10 {
		queued.Go(func() { wantOK(t, pool, "/queued") })
	}
	for open := 0; open < 11 && !t.Failed(); time.Sleep(time.Millisecond) {
		pool.mu.Lock()
		open = len(pool.conns)
		pool.mu.Unlock()
	}
	close(release)
	queued.Wait()
	done.Store(true)
	steady.Wait()
}

func TestAConnectionIsNotReusedAfterAStatusThatMayPrecedeItsClose(t *testing.T) {
	for _, status := range []string{"500", "503", "400", "413"} {
		var failed net.Conn
		pool, _ := oneThreadApp(t, func(c net.Conn, req *http.Request) bool {
			if req.URL.Path == "/fail" {
				failed = c
				return say(c, "HTTP/1.1 "+status+" Failed\r\nContent-Length: 2\r\n\r\nok")
			}
			// The close comes as late as it can: when the next request has been sent.
			return c != failed && say(c, okResponse)
		})
		wantOK(t, pool, "/fail")
		wantOK(t, pool, "/")
	}
}
