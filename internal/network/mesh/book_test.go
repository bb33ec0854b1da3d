package mesh

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func wantAddress(t *testing.T, m *Mesh, id, want string) {
	t.Helper()
	if got := m.Addresses()[id]; got != want {
		t.Fatalf("%s has %s at %q; want %q", m.id, id, got, want)
	}
}

func TestSetMembersMergesAndWritesOnlyChanges(t *testing.T) {
	a := found(t, "a")
	path := filepath.Join(a.dir, bookFile)
	must(t, a.SetMembers(map[string]string{"b": "127.0.0.1:1", "c": "127.0.0.1:2"}, []string{"d"}), os.Remove(path))
	must(t, a.SetMembers(map[string]string{"b": "127.0.0.1:1", "d": "127.0.0.1:3"}, []string{"d"}))
	if _, err := os.Stat(path); err == nil {
		t.Error("an unchanged book was written")
	}

	moved := map[string]string{"b": "127.0.0.1:4"}
	must(t, os.Mkdir(path, 0o700))
	if a.SetMembers(moved, nil) == nil {
		t.Error("a failed write was not reported")
	}
	must(t, os.Remove(path), a.SetMembers(moved, nil))
	a = restart(t, a)
	wantAddress(t, a, "b", "127.0.0.1:4")
	wantAddress(t, a, "c", "127.0.0.1:2")
	wantAddress(t, a, "d", "")
}

func TestWhatANodeSaysOfItselfStandsUntilTheStateChanges(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	stale := map[string]string{"b": b.advertised()}
	b = restart(t, b)
	connect(t, b, a)
	for range 2 {
		must(t, a.SetMembers(stale, nil))
		wantAddress(t, a, "b", b.advertised())
		a = restart(t, a)
	}
	connect(t, a, b)
	wantAddress(t, b, "a", a.advertised())
	must(t, a.SetMembers(map[string]string{"b": "127.0.0.1:1"}, nil))
	wantAddress(t, a, "b", "127.0.0.1:1")
}

func TestTheDialerLearnsTheListenersAddressUnlessItIsAWildcard(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	actual := a.advertised()
	for _, c := range []struct{ advertised, want string }{{"127.0.0.1:1", "127.0.0.1:1"}, {"0.0.0.0:1", actual}, {":1", actual}} {
		a.mu.Lock()
		a.advertise = c.advertised
		a.mu.Unlock()
		must(t, b.Greet(bounded(t), actual))
		wantAddress(t, b, "a", c.want)
	}
}

func TestNodesThatAllMovedFindEachOtherThroughOne(t *testing.T) {
	a := found(t, "a")
	b, c := enroll(t, a, "b"), enroll(t, a, "c")
	must(t, b.Greet(bounded(t), c.advertised()))
	a, b, c = restart(t, a), restart(t, b), restart(t, c)
	must(t, a.SetMembers(map[string]string{"listed": "127.0.0.1:1"}, nil))
	must(t, b.Greet(bounded(t), a.advertised()), c.Greet(bounded(t), a.advertised()))
	wantAddress(t, c, "listed", "")
	connect(t, c, b)
	connect(t, b, c)
	connect(t, a, b)
}

func TestHearsayWinsOnlyWhenItIsNewerAndIsNotPassedOn(t *testing.T) {
	b, now := newBook(""), time.Now()
	b.update("x", "127.0.0.1:1", now.Add(-time.Minute), true)
	b.update("x", "127.0.0.1:2", now.Add(-time.Hour), false)
	if seen := b.relayedAddresses()["x"]; seen.Address != "127.0.0.1:1" || seen.Age < time.Minute {
		t.Errorf("after older hearsay: %v", seen)
	}
	b.update("x", "127.0.0.1:3", now, false)
	if b.Nodes["x"].Address != "127.0.0.1:3" || len(b.relayedAddresses()) != 0 {
		t.Errorf("after newer hearsay: %v", b.Nodes)
	}
}
