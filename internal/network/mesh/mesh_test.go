package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

const (
	month   = 30 * 24 * time.Hour
	timeout = 30 * time.Second
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, code fault.Code, text string) {
	t.Helper()
	if err == nil || fault.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (%s); want %s with %q", err, fault.CodeOf(err), code, text)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func loopback(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func openWith(t *testing.T, cfg Config) *Mesh {
	t.Helper()
	cfg.Listener = loopback(t)
	cfg.Advertise = cfg.Listener.Addr().String()
	m, err := Open(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func open(t *testing.T, id string) *Mesh {
	t.Helper()
	return openWith(t, Config{ID: id, Dir: filepath.Join(t.TempDir(), "mesh")})
}

// restart reopens m's folder on another port. The old port stays taken, so
// that the new one differs and nothing else answers there.
func restart(t *testing.T, m *Mesh) *Mesh {
	t.Helper()
	duplicate, err := m.port.(*net.TCPListener).File()
	must(t, err)
	t.Cleanup(func() { _ = duplicate.Close() })
	must(t, m.Close())
	return openWith(t, Config{ID: m.id, Dir: m.dir})
}

func found(t *testing.T, id string) *Mesh {
	t.Helper()
	m := open(t, id)
	must(t, m.Found("cluster", []string{"worker", control}, month))
	return m
}

func grantFor(t *testing.T, ca, m *Mesh, roles ...string) Grant {
	t.Helper()
	grant, err := ca.Issue(Peer{ID: m.id, Roles: roles, Key: m.Self().Key}, month)
	must(t, err)
	return grant
}

// enroll makes a member that knows where ca is.
func enroll(t *testing.T, ca *Mesh, id string, roles ...string) *Mesh {
	t.Helper()
	m := open(t, id)
	must(t, m.Install(grantFor(t, ca, m, roles...)), m.SetMembers(map[string]string{ca.id: ca.advertised()}, nil))
	return m
}

// aged restarts m with a month's certificate that was issued age ago.
func aged(t *testing.T, ca, m *Mesh, age time.Duration) *Mesh {
	t.Helper()
	grant, err := ca.membership().authority.issue(m.Self(), time.Now().Add(-age), month)
	must(t, err, disk.WriteFile(filepath.Join(m.dir, grantFile), encodeGrant(grant), 0o600))
	return restart(t, m)
}

func accepted(t *testing.T, l net.Listener, dialed *Conn) *Conn {
	t.Helper()
	defer time.AfterFunc(timeout, func() { _ = l.Close() }).Stop()
	c, err := l.Accept()
	must(t, err)
	must(t, c.SetDeadline(time.Now().Add(timeout)), dialed.SetDeadline(time.Now().Add(timeout)))
	return c.(*Conn)
}

func connect(t *testing.T, from, to *Mesh) (out, in *Conn) {
	t.Helper()
	l := to.Listen(Calls, nil)
	out, err := from.Dial(bounded(t), to.id, Calls)
	must(t, err)
	return out, accepted(t, l, out)
}

func dialErr(t *testing.T, from *Mesh, id string, p Protocol) error {
	_, err := from.Dial(bounded(t), id, p)
	return err
}

func wantEnded(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for _, c := range conns {
		if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the connection is still open: %v", err)
		}
	}
}

func wantOpen(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("x"))
	must(t, err)
	_, err = io.ReadFull(to, make([]byte, 1))
	must(t, err)
}

func TestARestartKeepsTheKeyTheAuthorityAndTheBook(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b", "edge")
	connect(t, b, a)
	must(t, a.SetMembers(nil, []string{"gone"}))
	again := restart(t, a)
	if !reflect.DeepEqual(again.Self(), a.Self()) || again.Pin() != b.Pin() || again.Cluster() != "cluster" {
		t.Errorf("came back as %v of %q", again.Self(), again.Cluster())
	}
	connect(t, again, b)
	grantFor(t, again, b)
	wantFault(t, dialErr(t, again, "gone", Calls), fault.Unavailable, "has been removed")
	for _, name := range []string{".", keyFile, grantFile, bookFile} {
		if info, err := os.Stat(filepath.Join(a.dir, name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", name, info, err)
		}
	}
}

func TestOpenNamesAFileThatItCannotUse(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{bookFile, `{"nodes": [], "format": 2}`, "format 2"},
		{bookFile, `{"format": 1, "no`, "peers.json is damaged"},
		{keyFile, "", "node.key is damaged"},
		{grantFile, "", "node.crt is unusable"},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		_, err := Open(Config{Listener: loopback(t), Dir: dir, ID: "a"})
		wantFault(t, err, fault.Invalid, c.want)
	}
}

func TestCloseEndsListenersAndConnections(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	out, in := connect(t, b, a)
	l := a.Listen(Raft, nil)
	waiting, err := b.Dial(bounded(t), "a", Raft)
	must(t, err, waiting.SetDeadline(time.Now().Add(timeout)), a.Close())
	wantEnded(t, out, in, waiting)
	_, err = l.Accept()
	for _, err := range []error{err, dialErr(t, a, "b", Calls), a.SetMembers(nil, []string{"b"})} {
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
}
