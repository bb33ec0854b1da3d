package api

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// earlyAnswerer answers before an archive has ended.
type earlyAnswerer struct{ stub }

func (earlyAnswerer) PutBuild(ctx, string, io.Reader) (wire.Build, error) { return wire.Build{}, nil }

func (earlyAnswerer) Import(_ ctx, host wire.CreateHost, _ string, archive io.Reader) (wire.Host, error) {
	if _, err := io.CopyN(io.Discard, archive, 1<<20); err != nil {
		return wire.Host{}, fault.New(fault.Invalid, "cut short: %w", err)
	}
	return wire.Host{}, fault.New(fault.TooLarge, "%s is too large", host.Name)
}

func TestAnEarlyAnswerReachesACallerThatSendsItsWholeBodyFirst(t *testing.T) {
	bothWays(t, earlyAnswerer{}, checkEarlyAnswers)
}

func checkEarlyAnswers(t *testing.T, n node) {
	// It is more than the sockets' buffers hold.
	body := strings.Repeat("x", 32<<20)
	const token, chunked = "\r\nAuthorization: Bearer " + goodToken, "\r\nTransfer-Encoding: chunked\r\n\r\n"
	sized, chunk := fmt.Sprintf("\r\nContent-Length: %d\r\n\r\n", len(body)), fmt.Sprintf("%x\r\n", len(body))
	for name, c := range map[string]struct {
		call, head string
		status     int
	}{
		"refused halfway":  {"POST /v1/hosts/a/import?app=a", token + chunked + chunk, http.StatusRequestEntityTooLarge},
		"malformed":        {"POST /v1/hosts/a/import?app=a", token + chunked, http.StatusBadRequest},
		"not needed":       {"PUT /v1/builds/a", token + sized, http.StatusOK},
		"without a token":  {"PUT /v1/builds/a", sized, http.StatusUnauthorized},
		"too much JSON":    {"POST /v1/hosts", token + sized, http.StatusRequestEntityTooLarge},
		"too long command": {"POST /v1/hosts/a/exec", token + chunked + chunk, http.StatusRequestEntityTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			conn, err := net.Dial("tcp", n.Listener.Addr().String())
			must(t, err)
			defer func() { _ = conn.Close() }()
			must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
			_, err = io.WriteString(conn, c.call+" HTTP/1.1\r\nHost: node"+c.head+body)
			must(t, err)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			must(t, err)
			_, err = io.ReadAll(resp.Body)
			must(t, errors.Join(err, resp.Body.Close()))
			equal(t, resp.StatusCode, c.status)
		})
	}
}
