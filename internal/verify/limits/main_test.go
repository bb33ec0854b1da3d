// Package limits takes the real binary far past each of its limits, under a memory cap.
//
// No test times a refusal. Each shows that it comes while the input is
// unfinished, most by sending input that has no end.
package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	ada = "ada.localhost"
	bob = "bob.localhost"
)

// start runs the test in parallel, on a node that must stay alive, ready and below the cap.
func start(t *testing.T, flags ...string) *rig.Node {
	t.Helper()
	t.Parallel()
	c, ok := newCgroupCap(t)
	if !ok {
		c = newResourceCap()
	}
	n := c.start(t, flags...)
	t.Cleanup(func() {
		n.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)
		peak := c.peak(t, n)
		t.Logf("the peak was %d of %d MiB", peak>>20, capBytes>>20)
		// A cgroup at its cap may keep its peak a little below, by dropping cached pages.
		if peak == 0 || peak > capBytes*9/10 {
			t.Error("that is not below the cap")
		}
	})
	return n
}

// input writes a request, or a body, until it has ended or a write fails.
type input func(w io.Writer) error

// endless is first, and then again for ever.
func endless(first, again string) input {
	return func(w io.Writer) error {
		chunk := []byte(strings.Repeat(again, 1+(32<<10)/len(again)))
		_, err := io.WriteString(w, first)
		for err == nil {
			_, err = w.Write(chunk)
		}
		return err
	}
}

// chunked is a request with a body of no stated length. call is such as "POST /rows".
func chunked(call, host, token string, body input) input {
	return func(w io.Writer) error {
		if _, err := fmt.Fprintf(w, "%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nTransfer-Encoding: chunked\r\n\r\n", call, host, token); err != nil {
			return err
		}
		return body(httputil.NewChunkedWriter(w))
	}
}

// send returns the reply that comes while it writes request. It never ends the
// request, so a node that waits for the end gives none.
func send(address string, request input) rig.Reply {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return rig.Reply{Err: err}
	}
	_ = conn.SetDeadline(time.Now().Add(rig.Timeout)) // if it fails, so does the read
	written := rig.Background(func() error { return request(conn) })
	defer func() { _, _ = conn.Close(), written() }()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return rig.Reply{Err: err}
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(res.Body)
	return rig.Reply{Status: res.StatusCode, Header: res.Header, Body: string(body), Err: err}
}

func upload(n *rig.Node, call string, body input) rig.Reply {
	return send(n.API, chunked(call, "node", n.Token, body))
}

// crowd asks count times at once, and delivers the replies as they come.
func crowd(count int, ask func(i int) rig.Reply) <-chan rig.Reply {
	replies := make(chan rig.Reply, count)
	for i := range count {
		go func() { replies <- ask(i) }()
	}
	return replies
}
