package process

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/sandbox"
)

// netFile returns a file of /proc/net for the tree's network.
func (t *Tree) netFile(name string) string {
	if t.privateNetwork() {
		return procPath(t.box.FirstPID(), "net/"+name)
	}
	return "/proc/net/" + name
}

// Listening returns the TCP addresses on which the tree's processes listen.
func (t *Tree) Listening() (addresses []netip.AddrPort) {
	for _, table := range []string{"tcp", "tcp6"} {
		found, _ := listenersIn(t.netFile(table)) // a machine may have no IPv6
		for at, l := range found {
			own := !slices.Contains(t.forwarded, sandbox.Binding{AddrPort: at, Kind: unix.SOCK_STREAM})
			if !t.privateNetwork() {
				own, _ = t.hasSocket(l.inode) // what cannot be told is left out
			}
			if own {
				addresses = append(addresses, at)
			}
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return addresses
}

// listenersIn returns the listening sockets in a TCP table of /proc/net, by address. The kernel lists them first.
func listenersIn(table string) (map[netip.AddrPort]listener, error) {
	file, err := os.Open(table)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	found := map[netip.AddrPort]listener{}
	lines := bufio.NewScanner(file)
	lines.Scan() // the first line names the columns
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != "0A" {
			break
		}
		host, port, _ := strings.Cut(fields[1], ":")
		words, _ := hex.DecodeString(host)
		for word := range slices.Chunk(words, 4) {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		addr, _ := netip.AddrFromSlice(words)
		number, _ := strconv.ParseUint(port, 16, 16)
		uid, _ := strconv.Atoi(fields[7])
		inode, _ := strconv.ParseUint(fields[9], 10, 64)
		found[netip.AddrPortFrom(addr, uint16(number))] = listener{inode: inode, uid: uid}
	}
	return found, lines.Err()
}

// listenerFromProc stands in for netlink, and is slow. It tries addresses in the kernel's order.
func listenerFromProc(port int) (listener, error) {
	found, err := listenersIn("/proc/net/tcp")
	if err != nil {
		return listener{}, err
	}
	v6, err := listenersIn("/proc/net/tcp6")
	if ignoreMissing(err) != nil {
		return listener{}, err
	}
	maps.Copy(found, v6)
	mapped := netip.AddrFrom16(sandbox.Loopback.As16())
	for _, addr := range []netip.Addr{sandbox.Loopback, mapped, netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		if l, listens := found[netip.AddrPortFrom(addr, uint16(port))]; listens {
			return l, nil
		}
	}
	return listener{}, errRefused
}
