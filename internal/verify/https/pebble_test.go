package https

import (
	"crypto/x509"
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
	"github.com/miekg/dns"

	"torpor/internal/verify/rig"
)

const (
	bindingID = "customer-1"
	// bindingKey is as Pebble takes it, and bindingKeyPadded is the same in the other alphabet.
	bindingKey       = "-_-_YmlnIHNlY3JldCAtc2VjcmV0IG9mIGEgdGVzdCwgdGhpcnR5LXR3bw"
	bindingKeyPadded = "+/+/YmlnIHNlY3JldCAtc2VjcmV0IG9mIGEgdGVzdCwgdGhpcnR5LXR3bw=="
)

// pebble is an ACME authority that really checks challenges. Its DNS gives
// 127.0.0.1 for every name, where two relays stand for ports 80 and 443.
type pebble struct {
	roots           *x509.CertPool
	port80, port443 *relay
	flags           []string
	// These count what it was asked for.
	requests, accounts, issued atomic.Int64
}

type pebbleOptions struct {
	lifetime     time.Duration
	needsBinding bool
}

func startPebble(t *testing.T, opts pebbleOptions) *pebble {
	t.Helper()
	p := &pebble{roots: x509.NewCertPool(), port80: startRelay(t), port443: startRelay(t)}
	quiet, memory := log.New(io.Discard, "", 0), db.NewMemoryStore()
	rig.Must(t, memory.AddExternalAccountKeyByID(bindingID, bindingKey))
	signer := ca.New(quiet, memory, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(opts.lifetime / time.Second)}})
	p.roots.AddCert(signer.GetRootCert(0).Cert)
	front := wfe.New(quiet, memory, va.New(quiet, p.port80.port, p.port443.port, false, startDNS(t), memory), signer, nil, false, opts.needsBinding, 0, 0)
	handler := front.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		if r.URL.Path == "/sign-me-up" {
			p.accounts.Add(1)
		}
		if strings.HasPrefix(r.URL.Path, "/finalize-order/") {
			p.issued.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	root := filepath.Join(rig.Dir(t), "pebble.pem")
	rig.Must(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
	p.flags = withTLS("--acme", server.URL+wfe.DirectoryPath, "--acme-ca-cert", root)
	return p
}

// reaches makes every name lead to n, on both ports.
func (p *pebble) reaches(n *rig.Node) {
	p.port80.to.Store(n.Edge)
	p.port443.to.Store(n.SecureEdge())
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func startDNS(t *testing.T) (address string) {
	t.Helper()
	listener := listen(t)
	go func() {
		_ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(func(w dns.ResponseWriter, ask *dns.Msg) { // it ends with the listener
			answer := new(dns.Msg).SetReply(ask)
			if q := ask.Question[0]; q.Qtype == dns.TypeA {
				answer.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
			}
			_ = w.WriteMsg(answer)
		}))
	}()
	return listener.Addr().String()
}

// relay passes connections on to the address in to, or hangs up if that is empty.
type relay struct {
	port int
	to   atomic.Value
}

func startRelay(t *testing.T) *relay {
	t.Helper()
	listener := listen(t)
	r := &relay{port: listener.Addr().(*net.TCPAddr).Port}
	r.to.Store("")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.carry(conn)
		}
	}()
	return r
}

func (r *relay) carry(front net.Conn) {
	defer func() { _ = front.Close() }()
	back, err := net.Dial("tcp", r.to.Load().(string))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(back, front)
		_ = back.Close()
	}()
	_, _ = io.Copy(front, back)
}
