package https

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// startWithWildcard runs the test in parallel, with a node that has the host ada and a certificate for it.
func startWithWildcard(t *testing.T, flags ...string) (*rig.Authority, *rig.Node) {
	t.Helper()
	t.Parallel()
	authority := rig.NewAuthority(t)
	cert, key := authority.Issue(time.Hour, "*.example.test").Write(t, rig.Dir(t), "all")
	n := rig.Start(t, rig.Options{Flags: append(withTLS("--tls-cert", cert, "--tls-key", key), flags...)})
	n.Deploy(rig.App{}, ada)
	return authority, n
}

func TestTheEdgeSpeaksHTTP2AndWebSocketsOverTLS(t *testing.T) {
	authority, n := startWithWildcard(t)
	browser := rig.Browser(n.SecureEdge(), authority.Roots)
	n.Run("host", "sleep", ada)
	res, err := browser.Get("https://" + ada + "/ping")
	rig.Must(t, err)
	rig.Must(t, res.Body.Close())
	rig.Equal(t, "the answer", res.Proto+" "+res.Status, "HTTP/2.0 200 OK")
	rig.EchoesOverWebSocket(t, browser, ada)
	rig.Visit(browser, "https://nobody.example.test/").Is(t, http.StatusNotFound)

	// A load balancer's check is no failure, and a wildcard covers one label.
	check, err := net.Dial("tcp", n.SecureEdge())
	rig.Must(t, err)
	rig.Must(t, check.Close())
	refusesHandshake(t, n.SecureEdge(), "deep."+ada)
	rig.Await(t, "one failed handshake", func() bool { return n.Metric(failures) == 1 })
}

func TestPlainRequestsAreRedirectedOnlyWhereThatLeadsSomewhere(t *testing.T) {
	const uncovered, path = "plain.other.test", "//a%2Fb?next=//x&y"
	_, n := startWithWildcard(t)
	n.Run("host", "create", uncovered, "--app", "app")
	n.Run("host", "sleep", ada)
	_, port, _ := net.SplitHostPort(n.SecureEdge())
	for host, want := range map[string]string{ada + ":8080": ada + ":" + port, "ADA.example.test.": ada} {
		rig.Equal(t, "Location", n.Post(host, path, "body").Is(t, http.StatusPermanentRedirect).Header.Get("Location"), "https://"+want+path)
	}
	behindProxy := func(scheme string) rig.Reply {
		req := n.Request(http.MethodGet, ada, "/ping", "")
		req.Header.Set("X-Forwarded-Proto", scheme)
		return n.Do(req)
	}
	behindProxy("https").Is(t, http.StatusPermanentRedirect)
	rig.Equal(t, "the state after redirects", n.Host(ada).State, "asleep")
	n.Get(bob, "/").Is(t, http.StatusNotFound)
	n.Get(uncovered, "/ping").Is(t, http.StatusOK)

	restart := func(flags ...string) {
		n.Shutdown()
		n.Launch(flags...)
		n.AwaitReady()
	}
	restart("--trusted-proxies", "127.0.0.0/8")
	behindProxy("https").Is(t, http.StatusOK)
	behindProxy("http").Is(t, http.StatusPermanentRedirect)
	restart("--no-https-redirect")
	n.Get(ada, "/ping").Is(t, http.StatusOK)
}

func TestOwnCertificatesAreReloadedAndABadOneChangesNothing(t *testing.T) {
	t.Parallel()
	authority, first, more := rig.NewAuthority(t), rig.Dir(t), rig.Dir(t)
	wildcard := authority.Issue(2*time.Hour, "*.example.test")
	cert, key := wildcard.Write(t, first, "all")
	n := rig.Start(t, rig.Options{Flags: withTLS("--tls-cert", cert, "--tls-key", key, "--tls-dir", more)})
	shows(t, n, ada, authority.Roots, wildcard.Leaf)

	exact := authority.Issue(time.Hour, ada)
	exactFile, _ := exact.Write(t, more, "ada")
	awaitShown(t, n.SecureEdge(), ada, authority.Roots, exact.Leaf)
	rig.Equal(t, "the expiry in the metrics", int64(n.Metric(expiry)), exact.Leaf.NotAfter.Unix())

	renewed := authority.Issue(3*time.Hour, "*.example.test")
	rig.Must(t, os.WriteFile(cert, renewed.Cert, 0o644))
	rig.Await(t, "a warning", func() bool { return strings.Contains(n.Log(), "is not the key of the first certificate in "+cert) })
	shows(t, n, bob, authority.Roots, wildcard.Leaf)
	rig.Must(t, os.WriteFile(key, renewed.Key, 0o600))
	rig.Must(t, os.Remove(exactFile))
	awaitShown(t, n.SecureEdge(), ada, authority.Roots, renewed.Leaf)
}

func TestBadSettingsStopTheStartAndNameTheirCause(t *testing.T) {
	const directory = "https://127.0.0.1:1/dir"
	t.Parallel()
	authority, dir := rig.NewAuthority(t), rig.Dir(t)
	cert, key := authority.Issue(time.Hour, ada).Write(t, dir, "ada")
	nameless, otherKey := authority.Issue(time.Hour).Write(t, rig.Dir(t), "nameless")
	missing := filepath.Join(dir, "missing")
	for want, flags := range map[string][]string{
		"--listen-tls needs certificates":    withTLS(),
		"need --listen-tls":                  {"--acme", directory},
		"flags need --acme":                  {"--acme-email", "ops@example.test"},
		"one --tls-key for each":             withTLS("--tls-cert", cert),
		"https URL of an ACME directory":     withTLS("--acme", "lets-encrypt"),
		"not an address such as":             withTLS("--acme", directory, "--acme-email", "ops"),
		"--acme-eab-key go together":         withTLS("--acme", directory, "--acme-eab-id", "1"),
		"not in base64":                      withTLS("--acme", directory, "--acme-eab-id", "1", "--acme-eab-key", "a b"),
		"--acme-ca-cert: " + key + " has no": withTLS("--acme", directory, "--acme-ca-cert", key),
		missing + ": no such file":           withTLS("--tls-cert", missing, "--tls-key", key),
		"the folder of certificates":         withTLS("--tls-dir", missing),
		otherKey + " is not the key of":      withTLS("--tls-cert", cert, "--tls-key", otherKey),
		nameless + " names no host":          withTLS("--tls-cert", nameless, "--tls-key", otherKey),
		"--api-tls-key go together":          {"--api-tls-cert", cert},
		"needs --api-tls-cert":               {"--api", "https://127.0.0.1:0"},
		cert + " has no private key":         {"--api-tls-cert", cert, "--api-tls-key", cert},
	} {
		data := filepath.Join(dir, "data")
		args := []string{"serve", "--data", data, "--listen", "127.0.0.1:0", "--api", "127.0.0.1:0", "--cluster", "127.0.0.1:0"}
		result := rig.Exec(rig.Env(dir), rig.Torpor(t), append(args, flags...)...)
		rig.Contains(t, result.Stderr, want)
		rig.Equal(t, "it fails", result.Code > 0, true)
		_, err := os.Stat(data)
		rig.Equal(t, "it leaves no data folder", os.IsNotExist(err), true)
	}
}
