package rig

import (
	"crypto/rand"
	"fmt"
	"net"
	"testing"
)

// freshLoopback gives a node an address of its own, so that no other socket
// takes its ports while it restarts.
func freshLoopback() string {
	var b [3]byte
	_, _ = rand.Read(b[:]) // it never fails
	return fmt.Sprintf("127.%d.%d.%d", 1+b[0]%250, b[1], 1+b[2]%250)
}

// FreeAddress returns a port on a loopback address that nothing else uses.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", freshLoopback()+":0")
	Must(t, err)
	Must(t, listener.Close())
	return listener.Addr().String()
}
