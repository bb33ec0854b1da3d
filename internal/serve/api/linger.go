package api

import (
	"io"
	"net/http"
	"time"
)

// smallBody is a size that net/http reads to its end by itself, to keep the connection.
const smallBody = 64 << 10

// mayGoUnread reports whether the answer may leave while much of the body is yet to come.
func mayGoUnread(r *http.Request) bool { return r.ContentLength < 0 || r.ContentLength > smallBody }

// linger ends a connection after its last answer. Closing on unread input resets
// the connection, and the caller may see that instead of the answer. So input is
// dropped until the caller hangs up, or for drainTimeout. It reads the connection
// itself, because a body that has timed out or is malformed gives no more.
func linger(w http.ResponseWriter) {
	// Only an answer of a stated length is whole before its handler returns.
	if w.Header().Get("Connection") != "close" || w.Header().Get("Content-Length") == "" {
		return
	}
	control := http.NewResponseController(w)
	if control.Flush() != nil {
		return
	}
	conn, _, err := control.Hijack()
	if err != nil {
		return
	}
	// Each of these fails only if the caller has gone, or the deadline has passed.
	defer func() { _ = conn.Close() }()
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = conn.SetReadDeadline(time.Now().Add(drainTimeout))
	_, _ = io.Copy(io.Discard, conn)
}
