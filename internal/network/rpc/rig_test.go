package rpc

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/mesh"
)

// node is an exchange on a cluster port of its own.
type node struct {
	*Exchange
	address string
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// open starts a node, which certify may first make a member.
func open(t *testing.T, id string, certify func(*mesh.Mesh) error) node {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	m, err := mesh.Open(mesh.Config{Listener: listener, Dir: t.TempDir(), ID: id, Advertise: address})
	must(t, err)
	must(t, certify(m))
	x := Open(m)
	t.Cleanup(func() { must(t, x.Close(), m.Close()) })
	return node{x, address}
}

// found starts the control node "first".
func found(t *testing.T) node {
	t.Parallel()
	return open(t, "first", func(m *mesh.Mesh) error { return m.Found("cluster", []string{"control"}, time.Hour) })
}

// admit starts a member whose id is its role.
func (n node) admit(t *testing.T, role string) node {
	return open(t, role, func(m *mesh.Mesh) error {
		grant, err := n.mesh.Issue(mesh.Peer{ID: role, Roles: []string{role}, Key: m.Self().Key}, time.Hour)
		return errors.Join(err, m.Install(grant), m.SetMembers(map[string]string{"first": n.address}, nil))
	})
}

// answered checks that err is the other node's own answer.
func answered(t *testing.T, err error, code fault.Code, naming string) {
	t.Helper()
	if fault.CodeOf(err) != code || errors.Is(err, ErrNoAnswer) || err != nil && !strings.Contains(err.Error(), naming) {
		t.Errorf("got %q (%v), want %q with %q", fault.CodeOf(err), err, code, naming)
	}
}

func unanswered(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrNoAnswer) || fault.CodeOf(err) != fault.Unavailable {
		t.Errorf("got %v, want no answer", err)
	}
}
