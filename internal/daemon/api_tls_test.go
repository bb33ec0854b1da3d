package daemon

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// disguised gives each client another address.
type disguised struct {
	net.Listener
	as net.IP
}

type disguisedConn struct {
	net.Conn
	as net.IP
}

func (d disguised) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	return disguisedConn{conn, d.as}, err
}

func (d disguisedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: d.as} }

func TestOnlyALoopbackClientMayLeaveOutTLS(t *testing.T) {
	authority := rig.NewAuthority(t)
	pair := authority.Issue(time.Hour, "api.test")
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	rig.Must(t, err)
	for peer, plain := range map[string]int{"127.0.0.1": http.StatusOK, "::1": http.StatusOK, "192.0.2.1": http.StatusBadRequest} {
		t.Run(peer, func(t *testing.T) {
			inner, err := net.Listen("tcp", "127.0.0.1:0")
			rig.Must(t, err)
			server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Method) })}
			served := rig.Background(func() error {
				return server.Serve(secureUnlessLocal(disguised{inner, net.ParseIP(peer)}, time.Hour, &tls.Config{Certificates: []tls.Certificate{cert}}))
			})
			silent, err := net.Dial("tcp", inner.Addr().String())
			rig.Must(t, err)
			defer func() { _ = silent.Close() }()

			browser := rig.Browser(inner.Addr().String(), authority.Roots)
			rig.Equal(t, "the method", rig.Visit(browser, "https://api.test/").Is(t, http.StatusOK).Body, http.MethodGet)
			rig.Visit(browser, "http://api.test/").Is(t, plain)
			rig.Must(t, server.Close())
			rig.Equal(t, "the end of Serve", served(), http.ErrServerClosed)
		})
	}
}
