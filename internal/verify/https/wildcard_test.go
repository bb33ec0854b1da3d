package https

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/pebble"
	"torpor/internal/verify/rig"
)

const wildcard = "*.example.test"

// withHook returns the flags for a wildcard whose hook runs first, and then changes the authority's DNS.
func withHook(t *testing.T, p *pebble.Authority, first string) []string {
	t.Helper()
	hook := filepath.Join(rig.Dir(t), "hook")
	script := fmt.Sprintf("#!/bin/sh\n%s\ncd '%s'\ncase $1 in present) echo \"$3\" >\"$2\" ;; cleanup) rm \"$2\" ;; esac\n", first, p.DNS.Records)
	rig.Must(t, rig.WriteProgram(hook, []byte(script)))
	return []string{"--acme-wildcard", "example.test", "--acme-dns-hook", hook, "--acme-dns-resolvers", p.DNS.Address}
}

func customer(i int) string { return fmt.Sprintf("customer-%d.example.test", i) }

func TestAThousandHostsUnderOneDomainCauseOneOrder(t *testing.T) {
	const hosts = 1000
	t.Parallel()
	p := pebble.Start(t, pebble.Options{})
	flags := slices.Concat(p.Flags, withHook(t, p, ""))
	c := rig.Found(t, rig.Options{}, "c1", "control,worker")
	c1 := c.Node("c1")
	edges := []*rig.Node{c.Join("e1", "edge", flags...), c.Join("e2", "edge", flags...)}
	addresses := []string{edges[0].SecureEdge(), edges[1].SecureEdge()}
	p.Reaches(edges[0])
	c1.Deploy(rig.App{}, ada)
	// On a busy machine the order can outlast a handshake's wait.
	for _, edge := range edges {
		awaitCertificate(t, edge, ada, p.Roots)
	}

	var signups errgroup.Group
	signups.SetLimit(32)
	for i := range hosts {
		signups.Go(func() error {
			if reply := c1.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app"}`, customer(i))); reply.Status != http.StatusCreated {
				return fmt.Errorf("create %s: %v", customer(i), reply)
			}
			_, err := handshake(addresses[i%len(addresses)], customer(i), p.Roots)
			return err
		})
	}
	rig.Must(t, signups.Wait())
	c1.Run("host", "alias", "add", ada, "shop.example.test")
	cert := shown(t, edges[0], "shop.example.test", p.Roots)
	rig.Equal(t, "the certificate's names", strings.Join(cert.DNSNames, " "), wildcard)
	shows(t, edges[1], ada, p.Roots, cert)
	refusesHandshake(t, addresses[0], "stranger.example.test")
	rig.Equal(t, "orders", p.Orders.Load(), 1)
	records, err := os.ReadDir(p.DNS.Records)
	rig.Must(t, err)
	rig.Equal(t, "TXT records left", len(records), 0)

	for _, name := range []string{"example.test", "www.shop.example.test"} {
		c1.Run("host", "alias", "add", ada, name)
		rig.Equal(t, "the names of a certificate that the wildcard does not cover", strings.Join(shown(t, edges[1], name, p.Roots).DNSNames, " "), name)
	}
}

func TestWhileAWildcardFailsNoHostOrdersAndEarlierCertificatesServe(t *testing.T) {
	const token = "a-token-of-the-dns-service"
	t.Parallel()
	p := pebble.Start(t, pebble.Options{})
	n := rig.Start(t, rig.Options{Flags: p.Flags, Env: []string{"DNS_API_TOKEN=" + token}})
	p.Reaches(n)
	n.Deploy(rig.App{}, ada, bob)
	earlier := shown(t, n, ada, p.Roots)
	n.Shutdown()

	mended := filepath.Join(rig.Dir(t), "mended")
	n.Launch(withHook(t, p, fmt.Sprintf(`[ -e '%s' ] || { echo "$DNS_API_TOKEN is refused for $2" >&2; exit 3; }`, mended))...)
	n.AwaitReady()
	p.Reaches(n)
	var list wire.CertificateFailures
	rig.Await(t, "the wildcard to fail with no visitor", func() bool {
		list = rig.JSON[wire.CertificateFailures](n, "cert", "failures")
		return list.Total == 1
	})
	rig.Equal(t, "the name that fails", list.Failures[0].Name, wildcard)
	rig.Contains(t, list.Failures[0].Error, "exit status 3", "$DNS_API_TOKEN is refused for _acme-challenge.example.test.")
	shows(t, n, ada, p.Roots, earlier)
	refusesHandshake(t, n.SecureEdge(), bob)
	rig.Equal(t, "orders: the earlier one and the wildcard's", p.Orders.Load(), 2)

	rig.Must(t, os.WriteFile(mended, nil, 0o644))
	n.Run("cert", "retry", wildcard)
	shows(t, n, ada, p.Roots, awaitCertificate(t, n, bob, p.Roots))
	rig.Equal(t, "orders", p.Orders.Load(), 3)
	rig.Equal(t, "the token is in the log", strings.Contains(n.Log(), token), false)
	rig.Equal(t, "the token is in a host's environment", strings.Contains(n.Run("exec", ada, "--", "env"), token), false)
}

func TestBadWildcardSettingsStopAStart(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--acme-wildcard a.test":                                                         "exactly one of",
		"--acme-dns-hook /bin/true":                                                      "need --acme-wildcard",
		"--acme-wildcard *.*.test --acme-dns-hook /bin/true":                             "takes domains",
		"--acme-wildcard a.test --acme-dns-hook /no/such/program":                        "one program",
		"--acme-wildcard a.test --acme-dns-provider other":                               "cloudflare, gandi",
		"--acme-wildcard a.test --acme-dns-provider cloudflare":                          "CLOUDFLARE_DNS_API_TOKEN",
		"--acme-wildcard a.test --acme-dns-hook /bin/true --acme-dns-resolvers ns1.test": "takes addresses",
	} {
		n := rig.Prepare(t, rig.Options{})
		serve := []string{"serve", "--data", n.Data, "--listen", n.Edge, "--api", n.API, "--cluster", n.Peers, "--acme", "https://" + rig.FreeAddress(t)}
		rig.Contains(t, rig.Exec(nil, rig.Torpor(t), slices.Concat(serve, withTLS(), strings.Fields(flags))...).Exits(t, 2).Stderr, want)
	}
}
