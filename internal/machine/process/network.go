package process

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"torpor/internal/core/reach"
	"torpor/internal/machine/egress"
	"torpor/internal/machine/sandbox"
)

// privateNetwork reports whether the tree has a network of its own.
func (t *Tree) privateNetwork() bool {
	return t.rt.caps.PrivateNetwork && !t.spec.Config.Network.Shared
}

// nameServers returns the machine's. Without any, resolvers ask the loopback.
func nameServers() (servers []netip.Addr) {
	text, _ := os.ReadFile("/etc/resolv.conf") // the same goes for a missing file
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || fields[0] != "nameserver" {
			continue
		}
		if addr, err := netip.ParseAddr(fields[1]); err == nil && !slices.Contains(servers, addr) {
			servers = append(servers, addr)
		}
	}
	if servers == nil {
		return []netip.Addr{sandbox.Loopback}
	}
	return servers
}

// forwarded returns the addresses of the private loopback that lead to the machine's.
func forwarded(rules reach.Rules) (bindings []sandbox.Binding) {
	add := func(addr netip.Addr, port, kind int) {
		if at := (sandbox.Binding{AddrPort: netip.AddrPortFrom(addr, uint16(port)), Kind: kind}); !slices.Contains(bindings, at) {
			bindings = append(bindings, at)
		}
	}
	for _, server := range rules.NameServers {
		if server.IsLoopback() {
			add(server, reach.DNSPort, unix.SOCK_DGRAM)
			add(server, reach.DNSPort, unix.SOCK_STREAM)
		}
	}
	for _, port := range rules.LocalPorts {
		add(sandbox.Loopback, port, unix.SOCK_STREAM)
		add(netip.IPv6Loopback(), port, unix.SOCK_STREAM)
	}
	return bindings
}

// localPorts returns the machine's ports that the tree may reach. The app's own fixed port is never one.
func (t *Tree) localPorts() []int {
	cfg := t.spec.Config
	return slices.DeleteFunc(slices.Concat(cfg.Network.LocalPorts, t.rt.opts.LocalPorts), func(port int) bool { return port == cfg.Port })
}

// connect opens a private network's ways out.
func (t *Tree) connect() error {
	if !t.privateNetwork() {
		return nil
	}
	rules := reach.Rules{NameServers: nameServers(), LocalPorts: t.localPorts()}
	t.relay = egress.New(t.rt.opts.Outbound, func(to netip.AddrPort) string {
		return rules.Refusal(reach.Destination{AddrPort: to, OfNode: t.rt.hasPort(int(to.Port())) && isOfMachine(to.Addr())})
	}, t.spec.Refused)
	t.relay.Carry(t.box.TakeWire())
	t.forwarded = forwarded(rules)
	files, err := t.box.Bind(t.forwarded)
	for i, file := range files {
		if file != nil && err == nil {
			err = t.forward(file, t.forwarded[i].Kind)
		}
		_ = file.Close() // the relay has a copy
	}
	return err
}

func (t *Tree) forward(file *os.File, kind int) error {
	if kind == unix.SOCK_DGRAM {
		conn, err := net.FilePacketConn(file)
		if err == nil {
			t.relay.ForwardQuestions(conn.(*net.UDPConn))
		}
		return err
	}
	listener, err := net.FileListener(file)
	if err == nil {
		t.relay.Forward(listener.(*net.TCPListener))
	}
	return err
}

// hasPort reports whether the node listens on a port, or has given it to a host that shares the machine's network.
func (r *Runtime) hasPort(port int) bool {
	_, ofHost := r.hostPorts.Load(port)
	return ofHost || r.opts.Ports != nil && slices.Contains(r.opts.Ports(), port)
}

// isOfMachine asks the kernel's routes, which also know the ranges that no interface lists. Connecting a UDP socket sends nothing.
func isOfMachine(addr netip.Addr) bool {
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 1)))
	if err != nil {
		return true // what cannot be told is refused
	}
	defer func() { _ = probe.Close() }()
	if probe.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap() == addr.Unmap() {
		return true
	}
	// A second address in one subnet is reached from the first.
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool { return a.(*net.IPNet).IP.Equal(addr.AsSlice()) })
}
