package egress

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestFlowsAreBoundedForEachHostAndForTheNode(t *testing.T) {
	peer, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = peer.Close() }()
	budget := NewBudget(3, 2)
	var refusals []string
	var relays []*Relay
	for _, flows := range []uint16{3, 2} {
		relay := New(budget, nil, func(_ netip.AddrPort, why string) { refusals = append(refusals, why) })
		relays = append(relays, relay)
		udp := relay.newDatagrams(func(flowKey, []byte) {})
		for port := range flows {
			udp.send(flowKey{from: netip.AddrPortFrom(netip.IPv6Loopback(), port), to: peer.LocalAddr().(*net.UDPAddr).AddrPort()}, nil)
		}
	}
	if len(refusals) != 2 || !strings.Contains(refusals[0], "--max-outbound-per-host)") || !strings.Contains(refusals[1], "--max-outbound)") {
		t.Errorf("the refusals are %q", refusals)
	}
	if budget.Used() != 3 || budget.Refusals() != 2 {
		t.Errorf("%d descriptors are used and %d refusals counted", budget.Used(), budget.Refusals())
	}
	for _, relay := range relays {
		relay.Close(t.Context())
		if len(relay.flows) != 0 {
			t.Errorf("a closed relay has %d flows", len(relay.flows))
		}
	}
	if budget.Used() != 0 {
		t.Errorf("%d descriptors are used after the relays have closed", budget.Used())
	}
}
