// Package reach decides where a host in a private network may connect.
package reach

import (
	"net/netip"
	"slices"
)

// DNSPort is where a name server listens.
const DNSPort = 53

// metadata lists the clouds' metadata services that are not at a link-local address.
var metadata = []netip.Addr{
	netip.MustParseAddr("100.100.100.200"), // Alibaba
	netip.MustParseAddr("192.0.0.192"),     // Oracle
	netip.MustParseAddr("fd00:ec2::254"),   // AWS
	netip.MustParseAddr("fd00:ec2::23"),    // AWS, pod identities
	netip.MustParseAddr("fd20:ce::254"),    // Google
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
)

// Rules are what one host's connections are judged by.
type Rules struct {
	// NameServers are the machine's. Some clouds have theirs at a link-local address.
	NameServers []netip.Addr
	// LocalPorts are the machine's ports that the host's app has asked for.
	LocalPorts []int
}

// Destination is where a host wants to connect.
type Destination struct {
	netip.AddrPort
	// OfNode is set if the address is the machine's, and the node or one of its hosts has the port.
	OfNode bool
}

// Refusal returns why a host may not connect to a destination, or "" if it may.
func (r Rules) Refusal(to Destination) string {
	addr := to.Addr().Unmap().WithZone("")
	if nat64.Contains(addr) {
		bytes := addr.As16()
		addr = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	switch {
	case addr.IsLoopback(), addr.IsUnspecified(), thisNetwork.Contains(addr):
		return "it leads to the machine's loopback; see [network] local_ports"
	case to.Port() == DNSPort && slices.Contains(r.NameServers, addr):
		return ""
	case addr.IsLinkLocalUnicast(), slices.Contains(metadata, addr):
		return "link-local and cloud metadata addresses are closed to hosts"
	case !addr.IsGlobalUnicast():
		return "broadcast and multicast addresses are closed to hosts"
	case to.OfNode && !slices.Contains(r.LocalPorts, int(to.Port())):
		return "it is one of the node's own ports; see [network] local_ports"
	}
	return ""
}
