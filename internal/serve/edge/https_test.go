package edge

import (
	"crypto/tls"
	"net/http/httptest"
	"testing"
	"time"

	"torpor/internal/serve/clientconn"
)

func TestACutBodyDoesNotEndLikeAWholeOneOverTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate
	lender.Close()
	secure := tls.NewListener(clientconn.NewPool(1).On(listen(t)), lender.TLS)
	// The rig comes second, so that its server closes the listener before the listener's own clean-up does.
	g := newRig(t, scripted("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"))
	go func() { _ = g.server.Serve(secure) }() // it ends with the rig

	conn, err := tls.Dial("tcp", secure.Addr().String(), &tls.Config{InsecureSkipVerify: true})
	check(t, err)
	defer func() { _ = conn.Close() }()
	check(t, conn.SetDeadline(time.Now().Add(timeout)))
	say(conn, "GET / HTTP/1.0\r\nHost: app.test\r\n\r\n")
	wantCut(t, conn)
}
