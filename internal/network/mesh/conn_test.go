package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestBothEndsKnowTheirPeerAndCanHalfClose(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b", "worker", "edge")
	out, in := connect(t, b, a)
	if peer, ok := PeerOf(in.RemoteAddr()); !ok || !reflect.DeepEqual(peer, b.Self()) || out.peer.KeyHash() != a.Self().KeyHash() {
		t.Errorf("the ends are %v and %v", peer, out.peer)
	}
	if _, ok := PeerOf(in.LocalAddr()); ok {
		t.Error("a plain address has a peer")
	}
	_, err := out.Write([]byte("question"))
	must(t, err, out.CloseWrite())

	// A copy into a plain socket must not take the bytes from under TLS.
	l := loopback(t)
	near, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	far, err := l.Accept()
	must(t, err)
	_, err = io.Copy(near, in)
	must(t, err, near.Close())
	got, err := io.ReadAll(far)
	must(t, err, far.Close())
	if string(got) != "question" {
		t.Errorf("got %q", got)
	}
	wantOpen(t, in, out)
	connect(t, a, a)
}

func TestAnIdleConnectionHasNothingToReadUntilItIsClosed(t *testing.T) {
	a := found(t, "a")
	out, in := connect(t, enroll(t, a, "b"), a)
	raw, err := out.SyscallConn()
	must(t, err)
	var n int
	peek := func(fd uintptr) bool {
		n, _, err = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	}
	must(t, raw.Control(func(fd uintptr) {
		if peek(fd) {
			t.Errorf("a fresh connection has %d bytes, %v", n, err)
		}
	}))
	must(t, in.Close(), raw.Read(peek))
	if n != 0 || err != nil {
		t.Errorf("a closed connection has %d bytes, %v", n, err)
	}
}

func TestClosingDoesNotDependOnThePeerReading(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	out, _ := connect(t, b, a)
	must(t, out.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	var err error
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = out.Write(chunk)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	must(t, out.CloseWrite(), out.Close())
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.conns) != 0 {
		t.Error("a closed connection is still tracked")
	}
}

func TestDialGivesUpOnASilentServerWithItsContext(t *testing.T) {
	a, silent := found(t, "a"), loopback(t)
	must(t, a.SetMembers(map[string]string{"b": silent.Addr().String()}, nil))
	ctx, cancel := context.WithCancel(bounded(t))
	go func() {
		defer cancel()
		if c, err := silent.Accept(); err == nil {
			_, _ = c.Read(make([]byte, 1))
			context.AfterFunc(t.Context(), func() { _ = c.Close() })
		}
	}()
	if _, err := a.Dial(ctx, "b", Calls); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAConnectionOutlivesTheContextOfItsDial(t *testing.T) {
	a := found(t, "a")
	l := a.Listen(API, nil)
	ctx, cancel := context.WithCancel(bounded(t))
	out, err := enroll(t, a, "b").Dial(ctx, "a", API)
	cancel()
	must(t, err)
	wantOpen(t, out, accepted(t, l, out))
}

func TestSilentSocketsNeitherKeepMembersOutNorFloodTheLog(t *testing.T) {
	var log bytes.Buffer
	a := openWith(t, Config{ID: "a", Dir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&log, nil))})
	must(t, a.Found("cluster", []string{control}, month))
	b := enroll(t, a, "b")
	const excess = 20
	var silent []net.Conn
	for range maxArrivals + excess {
		c, err := net.Dial("tcp", a.advertised())
		must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		must(t, c.SetDeadline(time.Now().Add(timeout)))
		silent = append(silent, c)
	}
	connect(t, b, a)
	a.mu.Lock()
	if len(a.arrivals) > maxArrivals {
		t.Errorf("%d handshakes at once", len(a.arrivals))
	}
	a.mu.Unlock()
	wantEnded(t, silent[:excess]...)
	must(t, a.Close())
	if lines := strings.Count(log.String(), "\n"); lines != 1 {
		t.Errorf("logged %d lines:\n%s", lines, &log)
	}
}
