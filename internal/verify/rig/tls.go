package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// Authority is a private certificate authority, made for one test.
type Authority struct {
	// File has its certificate, and Roots trusts that alone.
	File  string
	Roots *x509.CertPool

	t    testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert, Key []byte
	Leaf      *x509.Certificate
}

// NewAuthority makes an authority whose own certificate lasts a day.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t, File: filepath.Join(t.TempDir(), "authority.pem"), Roots: x509.NewCertPool()}
	root, key := a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, 24*time.Hour)
	a.cert, a.key = root.Leaf, key
	a.Roots.AddCert(a.cert)
	Must(t, os.WriteFile(a.File, root.Cert, 0o644))
	return a
}

// Issue returns a certificate for hostnames and IP addresses, which expires after lifetime.
func (a *Authority) Issue(lifetime time.Duration, names ...string) Pair {
	a.t.Helper()
	template := &x509.Certificate{}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	pair, _ := a.sign(template, lifetime)
	return pair
}

func (a *Authority) sign(template *x509.Certificate, lifetime time.Duration) (Pair, *ecdsa.PrivateKey) {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(a.t, err)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().Add(lifetime)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	Must(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	Must(a.t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	Must(a.t, err)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), Leaf: leaf,
	}, key
}

// Write saves the pair as NAME.crt and NAME.key in dir.
func (p Pair) Write(t testing.TB, dir, name string) (cert, key string) {
	t.Helper()
	cert, key = filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key")
	Must(t, os.WriteFile(cert, p.Cert, 0o644))
	Must(t, os.WriteFile(key, p.Key, 0o600))
	return cert, key
}

// SecureEdge is the address of --listen-tls in the node's latest run, which must be ready.
func (n *Node) SecureEdge() (address string) {
	for line := range strings.Lines(n.Daemon().Stderr.String()) {
		var entry struct {
			Address string `json:"listen_tls"`
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Address != "" {
			return entry.Address
		}
	}
	n.t.Fatal("the node has not said where it serves HTTPS")
	return ""
}

// Browser returns a client to which every name resolves to address. Each of its requests makes a new handshake.
func Browser(address string, roots *x509.CertPool) *http.Client {
	client := newClient()
	client.Transport = &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: true, DisableKeepAlives: true,
	}
	return client
}

// Visit gets a URL with a client.
func Visit(client *http.Client, url string) Reply {
	return Fetch(client, newRequest(http.MethodGet, url, ""))
}

// EchoesOverWebSocket ends the test unless the test app on host sends a message back.
func EchoesOverWebSocket(t testing.TB, client *http.Client, host string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, "wss://"+host+"/socket", &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // the connection owns it
	Must(t, err)
	defer func() { _ = conn.CloseNow() }()
	Must(t, conn.Write(ctx, websocket.MessageText, []byte("hello")))
	_, echo, err := conn.Read(ctx)
	Must(t, err)
	Equal(t, "the echo", string(echo), "hello")
	Must(t, conn.Close(websocket.StatusNormalClosure, ""))
}
