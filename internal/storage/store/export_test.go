package store

import (
	"context"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// SetFlush replaces a directory store's fsync.
func SetFlush(s Store, flush func(*os.File) error) { s.(*checkedStore).backend.(*dir).flush = flush }

// AwaitingFlush returns how many writers wait for a shared flush of a folder.
func AwaitingFlush(t *testing.T, s Store, folder string) int {
	stat, err := statAt(unix.AT_FDCWD, folder)
	if err != nil {
		t.Fatal(err)
	}
	return s.(*checkedStore).backend.(*dir).flushes.Callers(inodeOf(stat))
}

// SetStall shortens an S3 store's stall timeout.
func SetStall(s Store, d time.Duration) { s.(*checkedStore).backend.(*bucket).stall = d }

// SetThrottle shortens the time for which an S3 store retries a throttled call.
func SetThrottle(s Store, d time.Duration) { s.(*checkedStore).backend.(*bucket).throttle = d }

// DialOnly sends every request of an S3 store to one address, whatever its hostname.
func DialOnly(s Store, address string) {
	transport := s.(*checkedStore).backend.(*bucket).transport
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}
