package state

import (
	"fmt"
	"testing"
)

// standing gives the host on n1 a standby among n2, n5 and n6, and returns its name.
func standing(t *testing.T) (*ledger, string) {
	l := spread(t).join("n5", "east").join("n6", "east").do(SetStandby{second, true})
	return l, l.host(second).Standby
}

func TestAStandbyIsAnotherWorkerOfTheRegionThatADeleteReaches(t *testing.T) {
	l := spread(t).join("edge", "east", Edge).do(SetStandby{second, true})
	equal(t, "the standby", l.host(second).Standby, "n2")
	l.do(SetStandby{second, false})
	equal(t, "the standby", l.host(second).Standby, "")
	equal(t, "visited", l.host(second).Visited, []string{"n2"})

	_, found := l.silence("n2").ChooseStandby(l.host(second))
	equal(t, "a standby is found with no other worker up", found, false)
}

func TestAStandbyStaysUntilItCannotTakeTheHost(t *testing.T) {
	l, standby := standing(t)
	for i := range 8 {
		l.join(fmt.Sprint("later", i), "east").do(SetStandby{second, true})
	}
	equal(t, "the standby among more nodes", l.host(second).Standby, standby)
	l.do(SetDraining{standby, true}, SetStandby{second, true})
	next, usable := l.Standby(l.host(second))
	if !usable || next.Name == standby {
		t.Fatalf("the standby after a drain of %s is %q", standby, next.Name)
	}
}

func TestTheStandbysOfOneNodesHostsAreSpread(t *testing.T) {
	l, _ := standing(t)
	c, counts := l.host(second).WithStandby(""), map[string]int{}
	for i := range 900 {
		c.Incarnation = fmt.Sprintf("%016x", i*7919)
		node, _ := l.ChooseStandby(&c)
		counts[node.Name]++
	}
	for _, node := range []string{"n2", "n5", "n6"} {
		if counts[node] < 240 || counts[node] > 360 {
			t.Fatalf("the standbys of 900 hosts: %v", counts)
		}
	}
}

func TestAFailoverAndADrainPreferTheStandbyToALighterNode(t *testing.T) {
	loaded := func() (*ledger, string) {
		l, standby := standing(t)
		return l.do(Renew{Tick: l.Meta().Ticks + 1, Renewals: []Renewal{{By: l.by(standby), Awake: 1}}}), standby
	}
	l, standby := loaded()
	lightest, _ := l.Replacement(l.node("n1"))
	equal(t, "the standby is the lightest", lightest.Name == standby, false)
	l.lose("n1").do(Want{second, "w"}).shows(second, standby+" east 1.1")

	l, _ = loaded()
	l.do(SetDraining{"n1", true}, Want{second, "w"})
	l.do(HandOver{second, l.evidence(second)}).shows(second, standby+" east 1.1")
}

func TestAFailoverSkipsAStandbyThatIsDownOrFull(t *testing.T) {
	for why, harm := range map[string]func(*ledger, string){
		"down": func(l *ledger, standby string) { l.silence(standby) },
		"full": func(l *ledger, standby string) {
			l.do(Renew{Tick: l.Meta().Ticks + 1, Renewals: []Renewal{{By: l.by(standby), Full: true}}})
		},
	} {
		l, standby := standing(t)
		harm(l, standby)
		holder := l.lose("n1").do(Want{second, "w"}).host(second).Holder.Node
		if holder == standby || holder == "n1" {
			t.Errorf("with the standby %s %s, the host is on %s", standby, why, holder)
		}
	}
}

func TestANodesStandbysAreCountedWhileItCouldTakeThem(t *testing.T) {
	l := spread(t).do(SetStandby{first, true}, SetStandby{second, true})
	equal(t, "with two", l.StandbyCountOn(l.node("n2")), 2)
	equal(t, "while it drains", l.do(SetDraining{"n2", true}).StandbyCountOn(l.node("n2")), 0)
	l.do(SetDraining{"n2", false}).lose("n1").do(Want{second, "w"})
	equal(t, "once it holds one of them", l.StandbyCountOn(l.node("n2")), 1)
	equal(t, "with none wanted", l.do(SetStandby{first, false}).StandbyCountOn(l.node("n2")), 0)
}
