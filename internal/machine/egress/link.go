package egress

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"sync"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	nic = 1
	// window keeps what a connection has in flight within the buffer that an ordinary user's packet socket may have.
	window = 128 << 10
)

// Wire is the far end of a private network's only link.
type Wire struct {
	// Frames reads and writes the link's Ethernet frames. Their checksums may be unfinished.
	Frames *os.File
	// Peer is the hardware address of the host's end.
	Peer net.HardwareAddr
	MTU  int
}

// link joins a wire to a user-space network stack.
type link struct {
	*channel.Endpoint
	wire  Wire
	relay *Relay
	stack *stack.Stack
	udp   *datagrams
	// handlers counts the stack's calls of acceptTCP. closed keeps new ones from being counted.
	mu       sync.Mutex
	closed   bool
	handlers sync.WaitGroup
}

// Carry relays all that comes over a wire, which it owns. The stack is made for the first TCP or UDP packet.
func (r *Relay) Carry(wire Wire) {
	r.serve(wire.Frames, func() {
		var l *link
		deliver := func(frame []byte) {
			protocol, relayed := protocolOf(frame)
			if !relayed {
				return
			}
			if l == nil {
				l = r.newLink(wire)
			}
			packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame[header.EthernetMinimumSize:])})
			l.InjectInbound(protocol, packet)
			packet.DecRef()
		}
		for readPacket(wire.Frames, deliver) == nil {
		}
		if l != nil {
			l.close()
		}
	})
}

// protocolOf reports false for anything but TCP, UDP and their fragments.
func protocolOf(frame []byte) (tcpip.NetworkProtocolNumber, bool) {
	if len(frame) < header.EthernetMinimumSize+header.IPv4MinimumSize {
		return 0, false
	}
	protocol, packet := header.Ethernet(frame).Type(), frame[header.EthernetMinimumSize:]
	var inner tcpip.TransportProtocolNumber
	switch protocol {
	case ipv4.ProtocolNumber:
		inner = header.IPv4(packet).TransportProtocol()
	case ipv6.ProtocolNumber:
		inner = header.IPv6(packet).TransportProtocol()
	}
	return protocol, inner == tcp.ProtocolNumber || inner == udp.ProtocolNumber || inner == header.IPv6FragmentHeader
}

func (r *Relay) newLink(wire Wire) *link {
	l := &link{Endpoint: channel.New(0, uint32(wire.MTU), ""), wire: wire, relay: r}
	l.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	l.udp = r.newDatagrams(l.answerUDP)
	l.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	// These fail only for a wrong number or range, and all are constants.
	_ = l.stack.CreateNIC(nic, l)
	_ = l.stack.SetPromiscuousMode(nic, true)
	_ = l.stack.SetSpoofing(nic, true)
	_ = l.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true)))
	_ = l.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window})
	_ = l.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window})
	l.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}, {Destination: header.IPv6EmptySubnet, NIC: nic}})
	l.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(l.stack, window, max(r.budget.perHost, DefaultPerHost), l.acceptTCP).HandlePacket)
	l.stack.SetTransportProtocolHandler(udp.ProtocolNumber, l.sendUDP)
	return l
}

func (l *link) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.stack.Close()
	l.handlers.Wait()
	l.stack.Wait()
}

// WritePackets sends the stack's packets to the host. One that is lost is sent again, as on any network.
func (l *link) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	frame := buffers.Get().(*[maxPacket]byte)
	defer buffers.Put(frame)
	for _, packet := range packets.AsSlice() {
		out := append(append(frame[:0], l.wire.Peer...), l.wire.Peer...)
		out = binary.BigEndian.AppendUint16(out, uint16(packet.NetworkProtocolNumber))
		for _, part := range packet.AsSlices() {
			out = append(out, part...)
		}
		_, _ = l.wire.Frames.Write(out)
	}
	return packets.Len(), nil
}

func addrPort(addr tcpip.Address, port uint16) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(addr.AsSlice()) // the stack has only IP addresses
	return netip.AddrPortFrom(ip, port)
}

type stackStream struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

func (s stackStream) reset() { s.endpoint.Abort() }

func (l *link) acceptTCP(request *tcp.ForwarderRequest) {
	l.mu.Lock()
	open := !l.closed
	if open {
		l.handlers.Add(1)
		defer l.handlers.Done()
	}
	l.mu.Unlock()
	accept := func() (stream, error) {
		var queue waiter.Queue
		endpoint, err := request.CreateEndpoint(&queue)
		request.Complete(err != nil)
		if err != nil {
			return nil, net.ErrClosed
		}
		return stackStream{gonet.NewTCPConn(&queue, endpoint), endpoint}, nil
	}
	to := addrPort(request.ID().LocalAddress, request.ID().LocalPort)
	if !open || !l.relay.allows(to) || !l.relay.connect(to, accept) {
		request.Complete(true)
	}
}

// sendUDP reports false to have the stack answer that the port is unreachable.
func (l *link) sendUDP(id stack.TransportEndpointID, packet *stack.PacketBuffer) bool {
	key := flowKey{from: addrPort(id.RemoteAddress, id.RemotePort), to: addrPort(id.LocalAddress, id.LocalPort)}
	if !l.relay.allows(key.to) {
		return false
	}
	l.udp.send(key, packet.Data().AsRange().ToSlice())
	return true
}

// answerUDP sends the host a datagram in the name of the flow's peer.
func (l *link) answerUDP(key flowKey, payload []byte) {
	protocol := ipv4.ProtocolNumber
	if key.to.Addr().Is6() {
		protocol = ipv6.ProtocolNumber
	}
	route, err := l.stack.FindRoute(nic, tcpip.AddrFromSlice(key.to.Addr().AsSlice()), tcpip.AddrFromSlice(key.from.Addr().AsSlice()), protocol, false)
	if err != nil {
		return
	}
	defer route.Release()
	packet := stack.NewPacketBuffer(stack.PacketBufferOptions{
		ReserveHeaderBytes: header.UDPMinimumSize + int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(payload),
	})
	defer packet.DecRef()
	packet.TransportProtocolNumber = udp.ProtocolNumber
	head := header.UDP(packet.TransportHeader().Push(header.UDPMinimumSize))
	head.Encode(&header.UDPFields{SrcPort: key.to.Port(), DstPort: key.from.Port(), Length: uint16(packet.Size())})
	sum := ^head.CalculateChecksum(checksum.Checksum(payload, route.PseudoHeaderChecksum(udp.ProtocolNumber, head.Length())))
	// A sum of zero would mean that there is none.
	head.SetChecksum(cmp.Or(sum, 0xffff))
	_ = route.WritePacket(stack.NetworkHeaderParams{Protocol: udp.ProtocolNumber, TTL: route.DefaultTTL()}, packet) // UDP may lose a datagram
}
