package https

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/pebble"
	"torpor/internal/verify/rig"
)

// startOrdering runs the test in parallel, with a node that has the host ada and that its authority reaches.
func startOrdering(t *testing.T, opts pebble.Options, flags ...string) (*pebble.Authority, *rig.Node) {
	t.Helper()
	t.Parallel()
	p := pebble.Start(t, opts)
	n := rig.Start(t, rig.Options{Flags: slices.Concat(p.Flags, flags)})
	p.Reaches(n)
	n.Deploy(rig.App{}, ada)
	return p, n
}

func TestAHostAndItsAliasGetCertificatesThatOutlastARestart(t *testing.T) {
	const alias = "www.xn--bcher-kva.test"
	p, n := startOrdering(t, pebble.Options{}, "--acme-email", "ops@example.test")
	rig.Equal(t, "requests to the authority before the first visit", p.Requests.Load(), 0)
	seen := seenByApp(t, n, ada, p.Roots)
	rig.Equal(t, "X-Forwarded-Proto", seen.Get("X-Forwarded-Proto"), "https")
	first := shown(t, n, strings.ToUpper(ada), p.Roots)
	rig.Equal(t, "the expiry in the metrics", int64(n.Metric(expiry)), first.NotAfter.Unix())

	refusesHandshake(t, n.SecureEdge(), alias)
	n.Run("host", "alias", "add", ada, "www.bücher.test")
	rig.Equal(t, "the alias as Host", seenByApp(t, n, alias, p.Roots).Get("Host"), alias)
	rig.Equal(t, "good orders", n.Metric(ordersOK), 2)
	n.Run("host", "alias", "remove", ada, alias)
	refusesHandshake(t, n.SecureEdge(), alias)

	n.Kill()
	n.Restart()
	asked := p.Requests.Load()
	shows(t, n, ada, p.Roots, first)
	rig.Equal(t, "requests to the authority", p.Requests.Load(), asked)
	rig.Equal(t, "certificates issued", p.Issued.Load(), 2)
	rig.Equal(t, "accounts", p.Accounts.Load(), 1)
	rig.Equal(t, "the state after a handshake alone", n.Host(ada).State == "awake", false)

	// The next order has the store cleared of the alias's certificate.
	p.Reaches(n)
	n.Run("host", "create", bob, "--app", "app")
	shown(t, n, bob, p.Roots)
	rig.Await(t, "the store to have the certificates of the two hosts alone", func() bool {
		files, _ := filepath.Glob(filepath.Join(n.Data, "store", "certificates", "*", "hosts", "*"))
		return len(files) == 2 && filepath.Base(files[0]) == ada && filepath.Base(files[1]) == bob
	})
}

func TestHandshakesForUnknownNamesOrderNothingAndLogLittle(t *testing.T) {
	const tries = 1000
	p, n := startOrdering(t, pebble.Options{})
	address, before := n.SecureEdge(), strings.Count(n.Log(), "\n")
	for i := range tries {
		refusesHandshake(t, address, fmt.Sprintf("stranger-%d.example.test", i))
	}
	refusesHandshake(t, address, "")
	refusesHandshake(t, address, "no/../name")
	n.Get("stranger.example.test", "/.well-known/acme-challenge/token").Is(t, http.StatusNotFound)
	rig.Await(t, "every failure to be counted", func() bool { return n.Metric(failures) == tries+2 })
	rig.Equal(t, "requests to the authority", p.Requests.Load(), 0)
	rig.Contains(t, n.Log(), `no host has the name \"stranger-0.example.test\"`)
	if lines := strings.Count(n.Log(), "\n") - before; lines > 50 {
		t.Errorf("%d handshakes left %d lines in the log", tries, lines)
	}
	shown(t, n, ada, p.Roots)
}

func TestAFailedOrderIsExplainedAndWaitsThroughARestartUntilTheOperatorRetries(t *testing.T) {
	p, n := startOrdering(t, pebble.Options{})
	p.Port80.To.Store("")
	p.Port443.To.Store("")
	refusesHandshake(t, n.SecureEdge(), ada)
	asked := p.Requests.Load()
	for range 20 {
		refusesHandshake(t, n.SecureEdge(), ada)
	}
	rig.Equal(t, "failed orders", n.Metric(`torpor_certificate_orders_total{result="error"}`), 1)
	rig.Await(t, "the reason in the log", func() bool { return strings.Contains(n.Log(), "could not order a certificate") })
	rig.Contains(t, n.Log(), "urn:ietf:params:acme:error")

	n.Kill()
	n.Restart()
	p.Reaches(n)
	refusesHandshake(t, n.SecureEdge(), ada)
	rig.Equal(t, "requests to the authority", p.Requests.Load(), asked)
	rig.Contains(t, n.Run("cert", "failures"), ada, "http-01", "tls-alpn-01", "urn:ietf:params:acme:error")
	n.Refuses("not-found", "cert", "retry", bob)
	n.Refuses("invalid", "cert", "retry", "no/../name")
	n.Run("cert", "retry", strings.ToUpper(ada))
	awaitCertificate(t, n, ada, p.Roots)
	rig.Equal(t, "failures", rig.JSON[wire.CertificateFailures](n, "cert", "failures").Total, 0)
}

func TestASleepersCertificateIsReplacedWithNoVisitorAndNoWake(t *testing.T) {
	p, n := startOrdering(t, pebble.Options{Lifetime: 10 * time.Second})
	n.Run("host", "create", bob, "--app", "app")
	cert := awaitCertificate(t, n, bob, p.Roots)
	rig.Await(t, "a certificate from an order that names the one it replaces", func() bool {
		if p.Replacing.Load() > 0 && n.Metric(ordersOK) >= 2 {
			return true
		}
		// On a busy machine the certificate may lapse first, and then only a visitor gets another.
		if time.Now().After(cert.NotAfter) {
			cert = awaitCertificate(t, n, bob, p.Roots)
		}
		return false
	})
	rig.Equal(t, "starts of the app", len(n.Journal(bob)), 0)
	rig.Equal(t, "accounts", p.Accounts.Load(), 1)
}

func TestAnAuthorityThatWantsAnAccountBindingGetsIt(t *testing.T) {
	p, n := startOrdering(t, pebble.Options{NeedsBinding: true})
	refusesHandshake(t, n.SecureEdge(), ada)
	n.Shutdown()
	rig.Contains(t, n.Log(), "externalAccountRequired")
	n.Launch("--acme-eab-id", pebble.BindingID, "--acme-eab-key", pebble.BindingKeyPadded)
	n.AwaitReady()
	p.Reaches(n)
	n.Run("cert", "retry")
	shown(t, n, ada, p.Roots)
	rig.Equal(t, "the key is in the log", strings.Contains(n.Log(), pebble.BindingKey[4:]), false)
}

func TestTheOperatorsCertificateComesBeforeAnOrder(t *testing.T) {
	authority, dir := rig.NewAuthority(t), rig.Dir(t)
	own := authority.Issue(time.Hour, ada)
	own.Write(t, dir, "ada")
	p, n := startOrdering(t, pebble.Options{}, "--tls-dir", dir)
	shows(t, n, ada, authority.Roots, own.Leaf)
	rig.Equal(t, "requests to the authority", p.Requests.Load(), 0)
	n.Run("host", "create", bob, "--app", "app")
	shown(t, n, bob, p.Roots)
}
