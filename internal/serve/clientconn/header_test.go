package clientconn

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	limit = 8 << 10
	// longTimeout is the header timeout of the tests that do not wait for it.
	longTimeout = time.Minute
	request     = "GET / HTTP/1.1\r\nHost: a\r\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve answers each request with its protocol, whether it came over TLS, and the size of its body.
// The handler of /linger stays for a moment after its answer has left.
func serve(t *testing.T, secure bool, timeout time.Duration) (address string, trust *tls.Config) {
	server := &http.Server{MaxHeaderBytes: limit, ReadHeaderTimeout: timeout, IdleTimeout: timeout, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/linger" {
			w.Header().Set("Content-Length", "0")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(100 * time.Millisecond)
			return
		}
		_, _ = fmt.Fprintln(w, r.Proto, r.TLS != nil, n)
	})
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	if secure {
		lender := httptest.NewTLSServer(nil)
		lender.Close()
		trust = &tls.Config{RootCAs: lender.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		l = tls.NewListener(l, &tls.Config{Certificates: lender.TLS.Certificates, NextProtos: []string{"h2", "http/1.1"}})
	}
	l = LimitHeaders(server, func(_ int, text string) (string, string) { return "text/plain", text }).On(l)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return l.Addr().String(), trust
}

type client struct {
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, secure bool, timeout time.Duration) client {
	address, trust := serve(t, secure, timeout)
	c := must(net.Dial("tcp", address))
	if secure {
		trust.ServerName = "127.0.0.1"
		c = tls.Client(c, trust)
	}
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(longTimeout))
	return client{c, bufio.NewReader(c)}
}

func (c client) ask(t *testing.T, text string, status int, mention string) {
	t.Helper()
	must(io.WriteString(c, text))
	wantAnswer(t, status, mention, func() (*http.Response, error) { return http.ReadResponse(c.in, nil) })
}

func wantAnswer(t *testing.T, status int, mention string, answer func() (*http.Response, error)) {
	t.Helper()
	res, err := answer()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	if body := string(must(io.ReadAll(res.Body))); res.StatusCode != status || !strings.Contains(body, mention) {
		t.Fatalf("got %d %q, want %d and %q", res.StatusCode, body, status, mention)
	}
}

func (c client) hearsNoMore(t *testing.T) {
	t.Helper()
	if rest, _ := io.ReadAll(c.in); len(rest) > 0 {
		t.Fatalf("then came %q", rest)
	}
}

func withAndWithoutTLS(t *testing.T, test func(t *testing.T, secure bool)) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", secure), func(t *testing.T) { t.Parallel(); test(t, secure) })
	}
}

func sized(size int) string {
	return request + "A: " + strings.Repeat("a", size-len(request)-7) + "\r\n\r\n"
}

func TestAHeaderThatArrivesDuringTheLastAnswerIsCountedWhole(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, secure bool) {
		const linger = "GET /linger HTTP/1.1\r\nHost: a\r\n\r\n"
		c := dial(t, secure, longTimeout)
		c.ask(t, linger, http.StatusOK, "")
		c.ask(t, sized(limit), http.StatusOK, "")
		c.ask(t, linger, http.StatusOK, "")
		c.ask(t, sized(limit+1), http.StatusRequestHeaderFieldsTooLarge, "--max-header-size")
	})
}

func TestEachHeaderOfAConnectionMayBeAsLargeAsTheLimitAndNoLarger(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, secure bool) {
		c := dial(t, secure, longTimeout)
		c.ask(t, sized(limit), http.StatusOK, fmt.Sprint("HTTP/1.1 ", secure))
		c.ask(t, request+fmt.Sprintf("Content-Length: %d\r\n\r\n", 4*limit)+strings.Repeat("b", 4*limit), http.StatusOK, fmt.Sprint(4*limit))
		c.ask(t, sized(limit), http.StatusOK, "")
		c.ask(t, sized(limit+1), http.StatusRequestHeaderFieldsTooLarge, "--max-header-size")
		c.hearsNoMore(t)
	})
}

func TestAHeaderThatStallsIsRefusedAndAnIdleConnectionIsOnlyClosed(t *testing.T) {
	const timeout = 3 * time.Second
	withAndWithoutTLS(t, func(t *testing.T, secure bool) {
		idle := dial(t, secure, timeout)
		idle.ask(t, request+"\r\n", http.StatusOK, "")
		stalled := dial(t, secure, timeout)
		stalled.ask(t, request+"\r\n", http.StatusOK, "")
		stalled.ask(t, request+"Unfinis", http.StatusRequestTimeout, "--header-timeout")
		stalled.hearsNoMore(t)
		idle.hearsNoMore(t)
	})
}

func TestHTTP2IsLeftAlone(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, secure bool) {
		address, trust := serve(t, secure, longTimeout)
		transport := &http.Transport{TLSClientConfig: trust, Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP2(secure)
		transport.Protocols.SetUnencryptedHTTP2(!secure)
		defer transport.CloseIdleConnections()
		url := map[bool]string{false: "http://", true: "https://"}[secure] + address
		for range 3 {
			wantAnswer(t, http.StatusOK, fmt.Sprintln("HTTP/2.0", secure, 4*limit), func() (*http.Response, error) {
				return (&http.Client{Transport: transport}).Post(url, "", strings.NewReader(strings.Repeat("b", 4*limit)))
			})
		}
	})
}
