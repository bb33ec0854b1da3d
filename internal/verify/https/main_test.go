// Package https tests TLS at the edge and on the API port, with the real binary and with Pebble as the authority.
package https

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	ada = "ada.example.test"
	bob = "bob.example.test"

	failures = "torpor_edge_handshake_failures_total"
	expiry   = "torpor_certificate_earliest_expiry_timestamp_seconds"
	ordersOK = `torpor_certificate_orders_total{result="ok"}`
)

func withTLS(flags ...string) []string {
	return append([]string{"--listen-tls", "127.0.0.1:0"}, flags...)
}

// handshake returns the certificate that a server shows for name, if roots vouch for it.
func handshake(address, name string, roots *x509.CertPool) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: rig.Timeout}, "tcp", address, &tls.Config{ServerName: name, RootCAs: roots})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0], nil
}

func shown(t *testing.T, n *rig.Node, name string, roots *x509.CertPool) *x509.Certificate {
	t.Helper()
	cert, err := handshake(n.SecureEdge(), name, roots)
	rig.Must(t, err)
	return cert
}

func shows(t *testing.T, n *rig.Node, name string, roots *x509.CertPool, want *x509.Certificate) {
	t.Helper()
	rig.Equal(t, "the serial number for "+name, shown(t, n, name, roots).SerialNumber.String(), want.SerialNumber.String())
}

func awaitShown(t *testing.T, address, name string, roots *x509.CertPool, want *x509.Certificate) {
	t.Helper()
	rig.Await(t, "the new certificate of "+name, func() bool {
		got, err := handshake(address, name, roots)
		return err == nil && got.Equal(want)
	})
}

func awaitCertificate(t *testing.T, n *rig.Node, name string, roots *x509.CertPool) (cert *x509.Certificate) {
	t.Helper()
	rig.Await(t, "a certificate for "+name, func() bool {
		cert, _ = handshake(n.SecureEdge(), name, roots)
		return cert != nil
	})
	return cert
}

func refusesHandshake(t *testing.T, address, name string) {
	t.Helper()
	// It trusts anything, so only the server can fail it.
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: rig.Timeout}, "tcp", address, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	if err == nil {
		_ = conn.Close()
		t.Fatalf("the edge has a certificate for %q", name)
	}
	rig.Contains(t, err.Error(), "remote error")
}

// seenByApp returns the headers with which a request over TLS reaches the app.
func seenByApp(t *testing.T, n *rig.Node, host string, roots *x509.CertPool) http.Header {
	t.Helper()
	return rig.Decode[http.Header](t, rig.Visit(rig.Browser(n.SecureEdge(), roots), "https://"+host+"/headers").Is(t, http.StatusOK).Body)
}
