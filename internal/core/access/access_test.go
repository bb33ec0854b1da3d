package access

import (
	"slices"
	"testing"

	"torpor/internal/core/fault"
)

func TestEachGrantAllowsItsActionsAndNoOthers(t *testing.T) {
	for grant, want := range map[Grant][]Action{
		{}:               nil,
		{"", "root"}:     nil,
		{"", Read}:       {See, Inspect, Survey},
		{"", Deploy}:     {See, Inspect, Ship, Survey},
		{"", Hosts}:      {See, Create},
		Everything:       {See, Inspect, Create, Ship, Manage, Survey, Operate},
		{"acme", Read}:   {See, Inspect},
		{"acme", Deploy}: {See, Inspect, Ship},
		{"acme", Hosts}:  {See, Create},
		{"acme", Admin}:  {See, Inspect, Create, Ship, Manage},
	} {
		for _, action := range []Action{See, Inspect, Create, Ship, Manage, Survey, Operate} {
			err := grant.Allows(action, "acme/notes")
			if (err == nil) != slices.Contains(want, action) || err != nil && fault.CodeOf(err) != fault.Forbidden {
				t.Errorf("%+v asking to %s gave %v", grant, action, err)
			}
		}
	}
}

func TestAGrantForOneAccountReachesNoAppOfAnother(t *testing.T) {
	for _, app := range []string{"default/acme", "acme2/notes", "acm/notes", "/notes", ""} {
		if err := (Grant{"acme", Admin}).Allows(See, app); fault.CodeOf(err) != fault.Forbidden || Everything.Allows(See, app) != nil {
			t.Errorf("%q gave %v", app, err)
		}
	}
}

func TestOnlyTheFourRolesParse(t *testing.T) {
	for text, want := range map[string]Role{"read": Read, "deploy": Deploy, "hosts": Hosts, "admin": Admin, "": "", "Admin": ""} {
		if got, err := ParseRole(text); got != want || (fault.CodeOf(err) == fault.Invalid) != (want == "") {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
}
