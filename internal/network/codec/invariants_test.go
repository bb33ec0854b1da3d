package codec

import (
	"reflect"
	"slices"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// checkClaims checks what must hold of each claim, and of each change to one.
func checkClaims(t *rapid.T, before, after *state.State, cmd state.Command) {
	checkCohorts(t, after)
	for is := range after.Claims("") {
		if err := is.Malformed(); err != nil {
			t.Fatal(err)
		}
		holder, gone := after.Member(is.Holder)
		_, noRegion := after.FindRegion(is.Region)
		move, moving := is.Transition.(claim.Moving)
		target, targetGone := after.Member(move.To)
		was, err := before.Find(state.RefOf(is))
		if err != nil {
			was = is
		}
		for complaint, broken := range map[string]bool{
			"is held by no member of its region": is.Holder != claim.Holder{} && (gone != nil || holder.Region != is.Region),
			"is in no region":                    noRegion != nil,
			"waits for a target that is lost":    moving && (targetGone != nil || target.Fence.Phase == state.Verified),
			"has a duty that nobody could do":    slices.ContainsFunc(is.Duties, func(d claim.Duty) bool { return !doable(after, d) }),
			"went back":                          is.Attempt < was.Attempt || is.Source.Epoch < was.Source.Epoch || is.Source.Epoch == was.Source.Epoch && is.Source.Round < was.Source.Round,
			"left its region without a move":     is.Region != was.Region && !in[claim.Moving](was),
			"was taken from a node that may run": is.Executor() != was.Executor() && !letGo(before, was.Executor(), cmd),
		} {
			if broken {
				t.Fatalf("%s %s:\n was %+v\n  is %+v", is.Name, complaint, was, is)
			}
		}
	}
}

func doable(s *state.State, duty claim.Duty) bool {
	_, node := s.Node(duty.Node)
	_, region := s.Region(duty.Region)
	return node || region
}

// letGo reports whether a host may leave its executor: on evidence, in a rollback, or after a verified fence.
func letGo(before *state.State, executor claim.Holder, cmd state.Command) bool {
	switch cmd := cmd.(type) {
	case state.Flip:
		return cmd.Stop.By == executor
	case state.HandOver:
		return cmd.Stop.By == executor
	case state.VerifyFence:
		return cmd.Node == executor
	case state.AbandonMove, state.RemoveRegion:
		return true
	}
	node, _ := before.Member(executor)
	return executor == claim.Holder{} || node.Fence.Phase == state.Verified
}

// checkAnnounced checks that watchers hear of just the hosts that changed, and of each app that did.
func checkAnnounced(t *rapid.T, before, after *state.State, changes state.Changes) {
	for _, name := range hostNames {
		was, _ := before.Claim(name)
		is, _ := after.Claim(name)
		changed := !reflect.DeepEqual(was, is)
		if changed != slices.Contains(changes.Hosts, name) {
			t.Fatalf("%+v became %+v, announced as %+v", was, is, changes)
		}
		others := slices.DeleteFunc(slices.Clone(changes.Hosts), func(host string) bool { return host == name })
		if changed && was != nil && is != nil && is.Version != was.Version+uint64(len(changes.Hosts)-len(others)) {
			t.Fatalf("version %d follows %d", is.Version, was.Version)
		}
	}
	for _, name := range appNames {
		was, _ := before.App(name)
		if is, _ := after.App(name); !reflect.DeepEqual(was, is) && !slices.Contains(changes.Apps, name) {
			t.Fatalf("%+v became %+v unannounced", was, is)
		}
	}
	for _, name := range nodeNames {
		was, _ := before.Node(name)
		is, _ := after.Node(name)
		is.Pulse = was.Pulse
		if !reflect.DeepEqual(was, is) && !changes.Nodes {
			t.Fatalf("%+v became %+v unannounced", was, is)
		}
	}
}

// checkIndexes compares what the indexes answer with a search of all claims.
func checkIndexes(t *rapid.T, s *state.State) {
	check := func(index string, got []*claim.Claim, wanted func(*claim.Claim) bool) {
		var want []*claim.Claim
		for _, name := range hostNames {
			if c, ok := s.Claim(name); ok && wanted(c) {
				want = append(want, c)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s gives %s, want %s", index, show(got), show(want))
		}
	}
	check("InTransition", slices.Collect(s.InTransition()), func(c *claim.Claim) bool { return c.Transition != nil })
	check("Pending", slices.Collect(s.Pending()), func(c *claim.Claim) bool { return c.Transition != nil || len(c.Duties) > 0 || c.Return != "" })
	for _, name := range allNames {
		var found []*claim.Claim
		if c, ok := s.Resolve(name); ok {
			found = append(found, c)
		}
		check("Resolve", found, func(c *claim.Claim) bool { return c.Name == name || slices.Contains(c.Aliases, name) })
	}
	for _, node := range append([]string{""}, nodeNames...) {
		held := slices.DeleteFunc(slices.Collect(s.Claims("")), func(c *claim.Claim) bool { return c.Holder.Node != node })
		if s.HostCountOn(node) != len(held) {
			t.Fatalf("node %q counts %d of its %d hosts", node, s.HostCountOn(node), len(held))
		}
	}
	for _, after := range append([]string{""}, hostNames...) {
		check("Claims", slices.Collect(s.Claims(after)), func(c *claim.Claim) bool { return c.Name > after })
		for _, app := range appNames {
			check("ClaimsOf", slices.Collect(s.ClaimsOf(app, after)), func(c *claim.Claim) bool { return c.App == app && c.Name > after })
		}
	}
	for _, app := range appNames {
		hosts := len(slices.Collect(s.ClaimsOf(app, "")))
		if _, err := s.App(app); s.HostCountOf(app) != hosts || hosts > 0 && err != nil {
			t.Fatalf("%s counts %d of its %d hosts (%v)", app, s.HostCountOf(app), hosts, err)
		}
	}
}
