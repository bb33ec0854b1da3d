package reach

import (
	"net/netip"
	"strings"
	"testing"
)

func TestAHostReachesTheWorldButNotTheMachineOrItsCloud(t *testing.T) {
	rules := Rules{NameServers: []netip.Addr{netip.MustParseAddr("169.254.169.254"), netip.MustParseAddr("127.0.0.53")}, LocalPorts: []int{443}}
	for _, c := range []struct {
		to     string
		ofNode bool
		want   string
	}{
		{"203.0.113.7:443", false, ""},
		{"10.0.0.5:5432", false, ""},
		{"[2001:db8::1]:80", false, ""},
		{"10.0.0.5:443", true, ""},
		{"169.254.169.254:53", false, ""},
		{"10.0.0.5:7070", true, "node's own ports"},
		{"169.254.169.254:80", false, "link-local"},
		{"169.254.170.2:53", false, "link-local"},
		{"[::ffff:169.254.169.254]:80", false, "link-local"},
		{"[64:ff9b::a9fe:a9fe]:80", false, "link-local"},
		{"[fe80::1%eth0]:80", false, "link-local"},
		{"[fd00:ec2::254]:80", false, "metadata"},
		{"100.100.100.200:80", false, "metadata"},
		{"127.0.0.53:53", false, "loopback"},
		{"[::ffff:127.0.0.1]:443", false, "loopback"},
		{"0.0.0.0:7070", false, "loopback"},
		{"[::]:7070", false, "loopback"},
		{"224.0.0.251:5353", false, "multicast"},
		{"255.255.255.255:67", false, "broadcast"},
	} {
		got := rules.Refusal(Destination{netip.MustParseAddrPort(c.to), c.ofNode})
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.to, got, c.want)
		}
	}
}
