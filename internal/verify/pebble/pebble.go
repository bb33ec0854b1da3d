// Package pebble runs Let's Encrypt's test authority on loopback.
package pebble

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"

	"torpor/internal/verify/rig"
)

// The one external account that the authority knows.
const (
	BindingID = "customer-1"
	// BindingKey is as Pebble takes it, and BindingKeyPadded is the same in the other alphabet.
	BindingKey       = "-_-_YmlnIHNlY3JldCAtc2VjcmV0IG9mIGEgdGVzdCwgdGhpcnR5LXR3bw"
	BindingKeyPadded = "+/+/YmlnIHNlY3JldCAtc2VjcmV0IG9mIGEgdGVzdCwgdGhpcnR5LXR3bw=="
)

// Authority is an ACME authority that really checks challenges. Its DNS gives
// 127.0.0.1 for every name, where two relays stand for ports 80 and 443.
type Authority struct {
	Roots           *x509.CertPool
	Port80, Port443 *Relay
	// Directory is its URL, and Flags make a node order from it.
	Directory string
	Flags     []string
	// These count what it was asked for.
	Requests, Accounts, Orders, Issued atomic.Int64
	// Replacing counts the orders that named a certificate to replace.
	Replacing atomic.Int64
	DNS       *DNS
}

// Options say how an authority differs from the default one.
type Options struct {
	Lifetime     time.Duration
	NeedsBinding bool
}

// Start runs an authority until the test ends.
func Start(t *testing.T, opts Options) *Authority {
	t.Helper()
	// Otherwise Pebble waits, and refuses good requests, at random; and skips a challenge that it has seen met.
	for name, value := range map[string]string{"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0"} {
		rig.Must(t, os.Setenv(name, value))
	}
	p := &Authority{Roots: x509.NewCertPool(), Port80: startRelay(t), Port443: startRelay(t), DNS: startDNS(t)}
	quiet, memory := log.New(io.Discard, "", 0), db.NewMemoryStore()
	rig.Must(t, memory.AddExternalAccountKeyByID(BindingID, BindingKey))
	signer := ca.New(quiet, memory, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(opts.Lifetime / time.Second)}})
	p.Roots.AddCert(signer.GetRootCert(0).Cert)
	front := wfe.New(quiet, memory, va.New(quiet, p.Port80.port, p.Port443.port, false, p.DNS.Address, memory), signer, nil, false, opts.NeedsBinding, 0, 0)
	handler := front.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.Requests.Add(1)
		if r.URL.Path == "/sign-me-up" {
			p.Accounts.Add(1)
		}
		if r.URL.Path == "/order-plz" {
			p.countOrder(r)
		}
		if strings.HasPrefix(r.URL.Path, "/finalize-order/") {
			p.Issued.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	root := filepath.Join(rig.Dir(t), "pebble.pem")
	rig.Must(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
	p.Directory = server.URL + wfe.DirectoryPath
	p.Flags = []string{"--listen-tls", "127.0.0.1:0", "--acme", p.Directory, "--acme-ca-cert", root}
	return p
}

func (p *Authority) countOrder(r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Pebble refuses a body that is cut or garbled
	r.Body = io.NopCloser(bytes.NewReader(body))
	var signed struct{ Payload string }
	_ = json.Unmarshal(body, &signed)
	order, _ := base64.RawURLEncoding.DecodeString(signed.Payload)
	p.Orders.Add(1)
	if bytes.Contains(order, []byte(`"replaces"`)) {
		p.Replacing.Add(1)
	}
}

// Reaches makes every name lead to n, on both ports.
func (p *Authority) Reaches(n *rig.Node) {
	p.Port80.To.Store(n.Edge)
	p.Port443.To.Store(n.SecureEdge())
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Relay passes connections on to the address in To, or hangs up if that is empty.
type Relay struct {
	port int
	To   atomic.Value
}

func startRelay(t *testing.T) *Relay {
	t.Helper()
	listener := listen(t)
	r := &Relay{port: listener.Addr().(*net.TCPAddr).Port}
	r.To.Store("")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.carry(conn)
		}
	}()
	return r
}

func (r *Relay) carry(front net.Conn) {
	defer func() { _ = front.Close() }()
	back, err := net.Dial("tcp", r.To.Load().(string))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(back, front)
		_ = back.Close()
	}()
	_, _ = io.Copy(front, back)
}
