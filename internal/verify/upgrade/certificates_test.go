//go:build upgrade

package upgrade

import (
	"crypto/tls"
	"net"
	"slices"
	"testing"

	"torpor/internal/verify/pebble"
	"torpor/internal/verify/rig"
)

func TestEdgesOfBothVersionsShareTheAccountCertificatesAndChallenges(t *testing.T) {
	const first, second, third = "first.example.test", "second.example.test", "third.example.test"
	p := pebble.Start(t, pebble.Options{})
	flags := slices.Concat(p.Flags, []string{"--acme-email", "Ops@example.test"})
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "n1", "control,worker")
	old := c.Join("old", "edge", flags...)
	c.UseBinary(rig.Torpor(t))
	upgraded := c.Join("new", "edge", flags...)
	c.Node("n1").Deploy(rig.App{}, first, second, third)
	serial := func(n *rig.Node, name string) string {
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: rig.Timeout}, "tcp", n.SecureEdge(), &tls.Config{ServerName: name, RootCAs: p.Roots})
		rig.Must(t, err)
		defer func() { _ = conn.Close() }()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}

	// Each edge orders while the authority reaches only the other.
	p.Reaches(upgraded)
	rig.Equal(t, "the release's certificate", serial(old, first), serial(upgraded, first))
	p.Reaches(old)
	rig.Equal(t, "today's certificate", serial(upgraded, second), serial(old, second))
	p.Port80.To.Store("")
	serial(upgraded, third)
	rig.Equal(t, "certificates issued", p.Issued.Load(), 3)
	rig.Equal(t, "accounts", p.Accounts.Load(), 1)
}
