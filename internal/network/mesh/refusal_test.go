package mesh

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

// dialUnchecked is a dialer that checks nothing, so that the listener's checks show.
func dialUnchecked(t *testing.T, to *Mesh, p Protocol, version uint16, certs ...tls.Certificate) error {
	t.Helper()
	socket, err := net.Dial("tcp", to.advertised())
	must(t, err)
	defer func() { _ = socket.Close() }()
	must(t, socket.SetDeadline(time.Now().Add(timeout)))
	c := tls.Client(socket, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{string(p)}, Certificates: certs, MaxVersion: version})
	if err := c.Handshake(); err != nil {
		return err
	}
	if p != Join {
		_ = writeLine(c, hello{}) // The read below reports a refusal.
	}
	answer, err := readLine[verdict](c, maxVerdict)
	if err != nil {
		return err
	}
	return answer.err()
}

func TestTheListenerRefusesWhoeverIsNotAMember(t *testing.T) {
	a, other := found(t, "a"), found(t, "other")
	a.Listen(Calls, nil)
	a.Listen(Join, nil)
	member := a.membership().cert
	must(t, dialUnchecked(t, a, Calls, tls.VersionTLS13, member))
	wantFault(t, dialUnchecked(t, a, Calls, tls.VersionTLS12, member), fault.Internal, "protocol version")
	for _, p := range []Protocol{Calls, greeting} {
		wantFault(t, dialUnchecked(t, a, p, tls.VersionTLS13, other.membership().cert), fault.Unauthorized, "another cluster")
		wantFault(t, dialUnchecked(t, a, p, tls.VersionTLS13, a.key.selfSigned), fault.Unauthorized, "names no node")
	}
	for _, p := range []Protocol{Calls, Join} {
		wantFault(t, dialUnchecked(t, a, p, tls.VersionTLS13), fault.Internal, "certificate required")
	}
	wantFault(t, dialUnchecked(t, open(t, "new"), Calls, tls.VersionTLS13, member), fault.Unavailable, "has not joined")
}

func TestTheDialerRefusesTheWrongServer(t *testing.T) {
	a, stranger, fresh := found(t, "a"), found(t, "stranger"), open(t, "fresh")
	b := enroll(t, a, "b")
	b.Listen(Calls, nil)
	must(t, a.SetMembers(map[string]string{"c": b.advertised(), "stranger": stranger.advertised(), "fresh": fresh.advertised()}, nil))
	wantFault(t, dialErr(t, a, "c", Calls), fault.Unavailable, "node b answers there instead")
	wantFault(t, dialErr(t, a, "stranger", Calls), fault.Unauthorized, "another cluster")
	wantFault(t, a.Greet(bounded(t), stranger.advertised()), fault.Unauthorized, "another cluster")
	wantFault(t, dialErr(t, a, "fresh", Calls), fault.Unauthorized, "has not joined")
	wantFault(t, dialErr(t, a, "nobody", Calls), fault.Unavailable, "is not known")
	wantFault(t, dialErr(t, fresh, "a", Calls), fault.Unauthorized, "must join")
}

func TestARefusedRoleOrAnUnservedProtocolFailsTheDial(t *testing.T) {
	a := found(t, "a")
	l := a.Listen(Raft, func(p Peer) bool { return p.Is(control) })
	worker, voter := enroll(t, a, "w", "worker"), enroll(t, a, "c", control)
	wantFault(t, dialErr(t, worker, "a", Raft), fault.Unauthorized, "does not allow torpor-raft/1")
	wantFault(t, dialErr(t, voter, "a", Proxy), fault.Unavailable, `does not serve "torpor-proxy/1"`)
	must(t, dialErr(t, voter, "a", Raft), l.Close())
	wantFault(t, dialErr(t, voter, "a", Raft), fault.Unavailable, "does not serve")
}

func TestAnExpiredNodeIsRefusedBothWaysButMayJoin(t *testing.T) {
	a := found(t, "a")
	b := aged(t, a, enroll(t, a, "b"), 2*month)
	a.Listen(Calls, nil)
	b.Listen(Calls, nil)
	a.Listen(Join, nil)
	must(t, a.SetMembers(map[string]string{"b": b.advertised()}, nil))
	wantFault(t, dialErr(t, b, "a", Calls), fault.Unauthorized, "node b expired")
	wantFault(t, dialErr(t, a, "b", Calls), fault.Unauthorized, "node b expired")
	_, err := b.DialJoin(bounded(t), a.advertised(), b.Pin())
	must(t, err, a.SetMembers(nil, []string{"b"}))
	if err := dialErr(t, b, "a", Calls); !errors.Is(err, ErrRemoved) {
		t.Errorf("an expired node does not learn of its removal: %v", err)
	}
}

func TestARemovedNodeIsCutOffAndOnlyItSeesErrRemoved(t *testing.T) {
	a := found(t, "a")
	b, c := enroll(t, a, "b"), enroll(t, a, "c")
	out, in := connect(t, b, a)
	back, _ := connect(t, a, b)
	kept, keptIn := connect(t, c, a)
	must(t, a.SetMembers(nil, []string{"b"}), a.SetMembers(map[string]string{"b": b.advertised()}, nil))
	wantEnded(t, out, in, back)
	wantOpen(t, kept, keptIn)
	if _, listed := a.Addresses()["b"]; listed {
		t.Error("the removed node is back in the book")
	}

	must(t, b.Greet(bounded(t), c.advertised()))
	unaware, _ := connect(t, c, b)
	told := []error{dialErr(t, b, "a", Calls), b.Greet(bounded(t), a.advertised())}
	must(t, b.SetMembers(nil, []string{"b"}))
	wantEnded(t, unaware)
	for _, err := range append(told, dialErr(t, b, "c", Calls)) {
		if !errors.Is(err, ErrRemoved) {
			t.Errorf("the removed node got %v", err)
		}
	}
	for _, err := range []error{dialErr(t, a, "b", Calls), a.Greet(bounded(t), b.advertised()), dialErr(t, c, "b", Calls)} {
		wantFault(t, err, fault.Unavailable, "node b has been removed")
		if errors.Is(err, ErrRemoved) {
			t.Errorf("a member is told that it was removed: %v", err)
		}
	}
}

func TestANodeRemovedDuringItsHandshakeIsRefused(t *testing.T) {
	a := found(t, "a")
	a.Listen(Calls, func(p Peer) bool { return a.SetMembers(nil, []string{p.ID}) == nil })
	if err := dialErr(t, enroll(t, a, "b"), "a", Calls); !errors.Is(err, ErrRemoved) {
		t.Errorf("got %v", err)
	}
}

func TestJoiningNeedsThePinnedClustersControlNodeAndShowsOnlyAKey(t *testing.T) {
	a, other, fresh := found(t, "a"), found(t, "other"), open(t, "fresh")
	worker := enroll(t, a, "w", "worker")
	l := a.Listen(Join, nil)
	worker.Listen(Join, nil)
	other.Listen(Join, nil)
	_, err := fresh.DialJoin(bounded(t), other.advertised(), a.Pin())
	wantFault(t, err, fault.Unauthorized, "the join token pins")
	_, err = fresh.DialJoin(bounded(t), worker.advertised(), a.Pin())
	wantFault(t, err, fault.Unauthorized, "not a control node")

	// Sending the pinned authority along proves nothing unless it signed the leaf.
	mixed := *other.membership()
	mixed.cert.Certificate = [][]byte{mixed.cert.Leaf.Raw, a.membership().authority.cert.Raw}
	other.mu.Lock()
	other.member = &mixed
	other.mu.Unlock()
	_, err = fresh.DialJoin(bounded(t), other.advertised(), a.Pin())
	wantFault(t, err, fault.Unauthorized, "another cluster")

	out, err := fresh.DialJoin(bounded(t), a.advertised(), a.Pin())
	must(t, err)
	in := accepted(t, l, out)
	if p := in.peer; p.ID != "" || p.Roles != nil || !bytes.Equal(p.Key, fresh.Self().Key) || out.peer.ID != "a" {
		t.Errorf("the ends are %v and %v", p, out.peer)
	}
	must(t, fresh.Install(grantFor(t, a, fresh)))
	wantOpen(t, out, in)
}
