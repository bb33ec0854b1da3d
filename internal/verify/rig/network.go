package rig

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Network puts a relay in front of each node's cluster port, so that a test can
// cut a node off or slow every link. Clients and stores do not go through it.
type Network struct {
	t        testing.TB
	isolated atomic.Pointer[Node]
	delay    atomic.Int64
}

// NewNetwork returns a network with no fault.
func NewNetwork(t testing.TB) *Network { return &Network{t: t} }

// Flags returns the flags with which the named node is reached only through a relay.
func (w *Network) Flags(name string) []string {
	w.t.Helper()
	front, err := net.Listen("tcp", freshLoopback()+":0")
	Must(w.t, err)
	w.t.Cleanup(func() { _ = front.Close() })
	back := FreeAddress(w.t)
	go func() {
		for {
			caller, err := front.Accept()
			if err != nil {
				return
			}
			go w.relay(caller, name, back)
		}
	}()
	return []string{"--cluster", back, "--advertise", front.Addr().String()}
}

// Isolate withholds every byte to and from one node, with its sockets left open, until heal.
func (w *Network) Isolate(n *Node) (heal func()) {
	// The relays read a copy, since the test goes on using n.
	w.isolated.Store(&Node{Name: n.Name, runs: []*Process{n.Daemon()}})
	heal = func() { w.isolated.Store(nil) }
	w.t.Cleanup(heal)
	return heal
}

// Delay makes every byte between nodes take span to arrive, in each direction.
func (w *Network) Delay(span time.Duration) { w.delay.Store(int64(span)) }

func (w *Network) relay(caller net.Conn, callee, address string) {
	defer func() { _ = caller.Close() }()
	back, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = back.Close() }()
	// Every caller has the address 127.0.0.1, so only its socket tells who it is.
	socket := sync.OnceValue(func() string { return peerSocket(caller) })
	var cutOff sync.Map // by isolated node
	cut := func() bool {
		n := w.isolated.Load()
		if n == nil {
			return false
		}
		isCut, known := cutOff.Load(n)
		if !known {
			isCut = n.Name == callee || n.Daemon().HasOpen(socket())
			cutOff.Store(n, isCut)
		}
		return isCut.(bool)
	}
	var directions sync.WaitGroup
	directions.Go(func() { w.forward(back, caller, cut) })
	directions.Go(func() { w.forward(caller, back, cut) })
	directions.Wait()
}

func (w *Network) forward(to, from net.Conn, cut func() bool) {
	type chunk struct {
		bytes []byte // none at the end
		due   time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		for buffer, n := make([]byte, 32<<10), 1; n > 0; {
			n, _ = from.Read(buffer) // any error is the end
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(w.delay.Load()))}
		}
	}()
	for p := range chunks {
		time.Sleep(time.Until(p.due))
		for cut() {
			time.Sleep(20 * time.Millisecond)
		}
		if _, err := to.Write(p.bytes); err != nil {
			_ = from.Close()
		}
	}
	_ = to.(*net.TCPConn).CloseWrite() // it may be closed already
}

// peerSocket returns the name that the other end of a loopback connection has in /proc/PID/fd.
func peerSocket(conn net.Conn) string {
	hex := func(address net.Addr) string {
		tcp := address.(*net.TCPAddr)
		ip := tcp.IP.To4()
		return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(ip), tcp.Port)
	}
	table, _ := os.ReadFile("/proc/net/tcp") // without it no caller is cut off, and the test fails
	_, row, _ := strings.Cut(string(table), hex(conn.RemoteAddr())+" "+hex(conn.LocalAddr()))
	row, _, _ = strings.Cut(row, "\n")
	const inode = 6
	if fields := strings.Fields(row); len(fields) > inode {
		return "socket:[" + fields[inode] + "]"
	}
	return "no socket"
}
