package failover

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	lostNode     = "A lost node"
	lostQuorum   = "A lost quorum"
	lostMachines = "Its store has survived"
	lostStore    = "Its store is lost too"
	drain        = "A drain"
	upgrade      = "An upgrade"
)

func TestTheRunbookHasNoSectionThatIsNotRun(t *testing.T) {
	run := slices.Sorted(slices.Values([]string{lostNode, lostQuorum, lostMachines, lostStore, drain, upgrade}))
	rig.Equal(t, "the sections with commands", strings.Join(slices.Sorted(maps.Keys(runbook(t))), ", "), strings.Join(run, ", "))
}

func TestTheRunbookReplacesALostNode(t *testing.T) {
	t.Parallel()
	o := newOperator(t, everything)
	o.join("n2", everything)
	lost, spare := o.join("n3", everything), o.Prepare("n4", everything)
	awake, asleep := o.create("awake", lost), o.sleeper("asleep", lost)

	lost.Kill()
	o.follow(lostNode, nil)
	rig.Equal(t, "the lost node's name", o.via.Member("n3").Name, "")
	rig.Await(t, "the new node to vote", func() bool { return o.via.Member("n4").Voter })
	awake.try(spare).Is(t, http.StatusOK)
	awake.isWhole()
	asleep.isWhole()
}

func TestTheRunbookRecoversALostQuorum(t *testing.T) {
	t.Parallel()
	o := newOperator(t, everything)
	n2, n3, n4 := o.join("n2", everything), o.join("n3", everything), o.join("n4", "worker,edge")
	sites := []*site{o.create("ada", o.via), o.create("bob", n2), o.sleeper("cyd", n3), o.create("dee", n4)}

	n2.Kill()
	n3.Kill()
	rig.Await(t, "the quorum to be missed", func() bool { return strings.Contains(o.via.Try("node", "list").Text(), "no quorum") })
	sites[3].try(n4).Is(t, http.StatusOK)
	o.follow(lostQuorum, nil)
	rig.Contains(t, o.said, "there is no quorum", "recovered 4 hosts")
	o.awaitState(n4, "up")
	for _, s := range sites {
		s.try(n4).Is(t, http.StatusOK)
		s.isWhole()
	}
}

func TestTheRunbookBringsBackALostRegionWithItsStoreAndWithout(t *testing.T) {
	t.Parallel()
	o := newOperator(t, everything)
	store := o.addRegion()
	eu1, eu2 := o.join("eu1", worker, "--region", "eu"), o.Prepare("eu2", worker)
	acme, shop := o.create("acme", eu1), o.create("shop", eu1)

	eu1.Kill()
	o.awaitState(eu1, "silent")
	o.follow(lostMachines, nil)
	acme.isWhole()
	acme.isOn(o.via)
	shop.isWhole()
	shop.isOn(eu2)

	shop.do("export", "--out", filepath.Join(o.home, "shop.tar"))
	eu2.Kill()
	rig.Must(t, rig.RemoveAll(store))
	o.awaitState(eu2, "silent")
	o.follow(lostStore, nil)
	shop.isWhole()
	shop.isOn(o.via)
	acme.awaitSteady()
}

func TestTheRunbookDrainsAndUpgradesNodesUnderLoad(t *testing.T) {
	t.Parallel()
	o := newOperator(t, everything)
	n2, n3 := o.join("n2", everything), o.join("n3", everything)
	s := o.create("ada", n2)

	l := s.load(o.via)
	o.follow(drain, nil)
	l.stopUnharmed()
	rig.Equal(t, "hosts on the drained node", o.awaitState(n2, "up").Hosts, 0)

	rig.Mirror(t, rig.Torpor(t), filepath.Join(o.home, "torpor.new"))
	for i, n := range []*rig.Node{o.via, n2, n3} {
		l := s.load(o.Nodes[(i+1)%len(o.Nodes)])
		o.follow(upgrade, n)
		l.stopUnharmed()
		o.awaitState(n, "up")
		// The link of a program that has been replaced ends in "(deleted)".
		runs, err := os.Readlink("/proc/" + pid(n) + "/exe")
		rig.Must(t, err)
		rig.Equal(t, "the program of "+n.Name, runs, filepath.Join(o.bin, "torpor"))
	}
	s.isWhole()
}
