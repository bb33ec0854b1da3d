package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"torpor/internal/machine/egress"
	"torpor/internal/machine/vfork"
)

// A private network has its loopback and a veth pair. The host's end is eth0. The other end has no
// address, and the daemon reads and writes its frames. Unlike a TUN device, that needs no file in /dev.
const (
	loopbackIndex, nearIndex, farIndex = 1, 100, 101

	mtu = 16 << 10
	// frameBuffer is how much a host may have sent that the daemon has not read.
	frameBuffer = 4 << 20
)

var (
	// The first is set aside for addresses that never leave a machine (RFC 7335), and the second is a unique local one.
	addresses = []netip.Addr{netip.MustParseAddr("192.0.0.2"), netip.MustParseAddr("fd74:6f72:706f::2")}
	nearEnd   = net.HardwareAddr{0x02, 0x74, 0x6f, 0x72, 0x70, 0x02}
)

// networkSockets are made in a new private network, and then used from the daemon.
type networkSockets struct {
	netlink, frames vfork.Kept
	tcp             []vfork.Kept
}

func openNetwork(s *vfork.Script) networkSockets {
	// These settings are the namespace's own.
	s.Write("open the low ports", "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
	s.Write("", "/proc/sys/net/ipv6/conf/default/addr_gen_mode", "1")
	return networkSockets{
		netlink: socket(s, "open a netlink socket", unix.AF_NETLINK, unix.SOCK_RAW),
		frames:  socket(s, "open a packet socket", unix.AF_PACKET, unix.SOCK_RAW),
		tcp:     tcpSockets(s),
	}
}

func socket(s *vfork.Script, what string, family, kind int) vfork.Kept {
	return s.Keep(s.Open(what, unix.SYS_SOCKET, vfork.Int(family), vfork.Int(kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)))
}

func (b *Sandbox) setUpNetwork(opened networkSockets) error {
	defer func() { _ = unix.Close(opened.netlink.FD()) }()
	for _, kept := range opened.tcp {
		b.sockets = append(b.sockets, kept.FD())
	}
	frames := opened.frames.FD()
	b.frames = os.NewFile(uintptr(frames), "frames")
	configure := func(what string, request *nl.NetlinkRequest) error {
		if err := ask(opened.netlink.FD(), request); err != nil {
			return fmt.Errorf("could not %s: %w", what, err)
		}
		return nil
	}
	err := errors.Join(
		configure("start the loopback", startLink(loopbackIndex)),
		configure("make a veth pair", newPair()),
		configure("start the veth pair", startLink(farIndex)),
		configure("give eth0 its address", newAddress(addresses[0])),
		configure("add a default route", newDefaultRoute(unix.AF_INET)))
	if err != nil {
		return err
	}
	// A machine may have no IPv6.
	_, _ = ask(opened.netlink.FD(), newAddress(addresses[1])), ask(opened.netlink.FD(), newDefaultRoute(unix.AF_INET6))
	// Only root may go past the machine's maximum.
	_ = unix.SetsockoptInt(frames, unix.SOL_SOCKET, unix.SO_RCVBUF, frameBuffer)
	_ = unix.SetsockoptInt(frames, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, frameBuffer)
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return os.NewSyscallError("bind the packet socket", unix.Bind(frames, &unix.SockaddrLinklayer{Protocol: all, Ifindex: farIndex}))
}

// TakeWire hands over the far end of the private network's link.
func (b *Sandbox) TakeWire() egress.Wire {
	frames := b.frames
	b.frames = nil
	return egress.Wire{Frames: frames, Peer: nearEnd, MTU: mtu}
}

// ask sends a request, which the kernel answers before the write returns.
func ask(netlink int, request *nl.NetlinkRequest) error {
	if _, err := unix.Write(netlink, request.Serialize()); err != nil {
		return err
	}
	var answer [1024]byte
	if _, err := unix.Read(netlink, answer[:]); err != nil {
		return err
	}
	if errno := -int32(binary.NativeEndian.Uint32(answer[unix.NLMSG_HDRLEN:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

func newRequest(kind int, parts ...nl.NetlinkRequestData) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(kind, unix.NLM_F_ACK|unix.NLM_F_CREATE)
	for _, part := range parts {
		request.AddData(part)
	}
	return request
}

func linkUp(index int32, flags uint32) *nl.IfInfomsg {
	flags |= unix.IFF_UP
	return &nl.IfInfomsg{IfInfomsg: unix.IfInfomsg{Index: index, Flags: flags, Change: flags}}
}

func startLink(index int32) *nl.NetlinkRequest { return newRequest(unix.RTM_NEWLINK, linkUp(index, 0)) }

func newPair() *nl.NetlinkRequest {
	number := func(kind int, n uint32) *nl.RtAttr { return nl.NewRtAttr(kind, nl.Uint32Attr(n)) }
	// By default the kernel makes queues for every core.
	common := []nl.NetlinkRequestData{number(unix.IFLA_MTU, mtu), number(unix.IFLA_NUM_TX_QUEUES, 1), number(unix.IFLA_NUM_RX_QUEUES, 1)}
	info := nl.NewRtAttr(unix.IFLA_LINKINFO, nil)
	info.AddRtAttr(nl.IFLA_INFO_KIND, nl.NonZeroTerminated("veth"))
	far := info.AddRtAttr(nl.IFLA_INFO_DATA, nil).AddRtAttr(nl.VETH_INFO_PEER, nil)
	nl.NewIfInfomsgChild(far, unix.AF_UNSPEC).Index = farIndex
	far.AddRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated("out"))
	for _, attribute := range common {
		far.AddChild(attribute)
	}
	near := []nl.NetlinkRequestData{
		linkUp(nearIndex, unix.IFF_NOARP), nl.NewRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated("eth0")), nl.NewRtAttr(unix.IFLA_ADDRESS, nearEnd),
		// Otherwise several datagrams could arrive as one frame.
		number(unix.IFLA_GSO_MAX_SEGS, 1), info,
	}
	return newRequest(unix.RTM_NEWLINK, append(near, common...)...)
}

func newAddress(addr netip.Addr) *nl.NetlinkRequest {
	message := nl.NewIfAddrmsg(nl.GetIPFamily(addr.AsSlice()))
	message.Index, message.Prefixlen, message.Flags = nearIndex, uint8(addr.BitLen()), unix.IFA_F_NODAD
	return newRequest(unix.RTM_NEWADDR, message, nl.NewRtAttr(unix.IFA_LOCAL, addr.AsSlice()))
}

func newDefaultRoute(family uint8) *nl.NetlinkRequest {
	message := nl.NewRtMsg()
	message.Family, message.Scope = family, unix.RT_SCOPE_LINK
	return newRequest(unix.RTM_NEWROUTE, message, nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(nearIndex)))
}
