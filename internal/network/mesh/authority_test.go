package mesh

import (
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func TestOnlyControlNodesGetTheAuthoritysKey(t *testing.T) {
	a := found(t, "a")
	worker, second := enroll(t, a, "w", "worker"), enroll(t, a, "c", control)
	_, err := worker.Issue(worker.Self(), month)
	wantFault(t, err, fault.Unavailable, "ask a control node")
	must(t, worker.Install(grantFor(t, second, worker, "worker")))
	connect(t, worker, a)
	_, err = a.Issue(Peer{ID: "x", Key: []byte("not a key")}, month)
	wantFault(t, err, fault.Invalid, "unreadable")
}

func TestInstallRefusesABadGrantAndKeepsTheOldOne(t *testing.T) {
	a, other := found(t, "a"), found(t, "other")
	b := enroll(t, a, "b")
	good, foreign := grantFor(t, a, b, control), grantFor(t, other, b, control)
	issue := func(peer Peer, at time.Time) Grant {
		grant, err := a.membership().authority.issue(peer, at, month)
		must(t, err)
		return grant
	}
	for want, grant := range map[string]Grant{
		"malformed":       {},
		"is for node a":   issue(Peer{ID: "a", Key: b.Self().Key}, time.Now()),
		"another key":     issue(Peer{ID: "b", Key: a.Self().Key}, time.Now()),
		"expired":         issue(b.Self(), time.Now().Add(-2*month)),
		"clocks":          issue(b.Self(), time.Now().Add(month)),
		"another cluster": {good.Certificate, foreign.Authority, nil},
		"does not match":  {good.Certificate, good.Authority, foreign.AuthorityKey},
	} {
		wantFault(t, b.Install(grant), fault.Invalid, want)
	}
	connect(t, restart(t, b), a)
}

func TestRenewalIsDueAfterAThirdOfTheLifetime(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	if a.RenewalDue() || open(t, "new").RenewalDue() {
		t.Error("due with a fresh certificate, or with none")
	}
	for age, due := range map[time.Duration]bool{-time.Hour: false, month/3 - time.Hour: false, month/3 + time.Hour: true} {
		b = aged(t, a, b, age)
		if b.RenewalDue() != due {
			t.Errorf("at age %v, due is %v", age, !due)
		}
		connect(t, b, a)
	}
}

func TestARenewalTakesEffectAtOnceAndKeepsConnections(t *testing.T) {
	a := found(t, "a")
	b := aged(t, a, enroll(t, a, "b", "worker"), month/2)
	out, in := connect(t, b, a)
	must(t, b.Install(grantFor(t, a, b, "edge")))
	wantOpen(t, out, in)
	_, asClient := connect(t, b, a)
	asServer, _ := connect(t, a, b)
	if b.RenewalDue() || !asClient.peer.Is("edge") || !asServer.peer.Is("edge") || asServer.peer.Is("worker") {
		t.Errorf("still due, or seen as %v and %v", asClient.peer.Roles, asServer.peer.Roles)
	}
}

func TestANewAuthorityLeavesTheOldClusterBehind(t *testing.T) {
	a := found(t, "a")
	b := enroll(t, a, "b")
	out, in := connect(t, b, a)
	must(t, b.SetMembers(nil, []string{"a2"}))
	next := found(t, "a2")
	must(t, b.Install(grantFor(t, next, b)))
	wantEnded(t, out, in)
	must(t, a.Found("second", []string{control}, month))
	for _, m := range []*Mesh{a, b, restart(t, a)} {
		if book := m.Addresses(); len(book) != 0 {
			t.Errorf("%s still knows %v", m.id, book)
		}
	}
	must(t, restart(t, b).Greet(bounded(t), next.advertised()))
}
