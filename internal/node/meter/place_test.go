package meter

import (
	"strings"
	"testing"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/core/usage"
)

func TestAReportNamesEachStoreThatCountingHasLeft(t *testing.T) {
	now, at := new(state.State), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	do := func(cmds ...state.Command) {
		t.Helper()
		at = at.AddDate(0, 0, 1)
		for _, cmd := range cmds {
			var err error
			now, _, err = now.Apply(1, at, cmd)
			must(t, err)
		}
	}
	join := func(name, region string) {
		t.Helper()
		roles, profile := []string{state.Control}, state.Profile{Understands: []uint32{state.KeepsLosses}}
		do(state.AddInvite{Invite: state.Invite{Hash: name, Roles: roles, Expires: at.AddDate(1, 0, 0)}},
			state.Enroll{Invite: name, Name: name, ID: name, Region: region, Roles: roles, Profile: profile})
		node, _ := now.Node(name)
		do(state.Announce{By: node.Holder(), Profile: profile})
	}
	region := func(name, store string) state.Command {
		return state.AddRegion{Name: name, Store: state.Store{ID: store, URL: "s3://" + store}}
	}
	lacks := func(when string, from time.Time, regions ...string) {
		t.Helper()
		notes := lackingLedgers(now, usage.Span{From: usage.At(from), To: usage.At(at) + usage.OneDay}, usage.At(at))
		equal(t, "the number of notes "+when, len(notes), len(regions))
		for _, name := range regions {
			equal(t, when+" a note names "+name, strings.Contains(strings.Join(notes, ""), "region "+name), true)
		}
	}
	start := at
	do(state.Found{ClusterID: "c"}, region("home", "first"), region("far", "second"))
	join("h1", "home")
	join("f1", "far")
	lacks("at first", start)
	do(state.RemoveNode{Name: "h1", ID: "h1"})
	lacks("while the first region has no node", start, "home")
	join("h2", "home")
	lacks("once it has one again", start, "far")
	lacks("on later times", at)

	do(state.RemoveNode{Name: "h2", ID: "h2"}, state.RemoveRegion{Name: "home"}, region("home", "third"))
	join("h3", "home")
	lacks("once a new region has its name", start, "home", "far")

	catalog, err := state.Restore(func(yield func(state.Record, error) bool) {
		for record := range now.Catalog() {
			yield(record, nil)
		}
	})
	must(t, err)
	now, _ = catalog.Recovered("d", nil, at)
	before := at
	join("f2", "far")
	lacks("after a recovery in another region", before, "home")
	lacks("on the times before both", start, "home", "home")
}
