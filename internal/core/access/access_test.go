package access

import (
	"slices"
	"testing"

	"torpor/internal/core/fault"
)

func TestEachGrantAllowsItsActionsAndNoOthers(t *testing.T) {
	all := []Action{See, Inspect, ReadUsage, Create, Import, Suspend, Configure, SetVariables, Ship, Manage, Survey, Operate}
	for grant, want := range map[Grant][]Action{
		{}:                  nil,
		{"", "root"}:        nil,
		{"", Read}:          {See, Inspect, ReadUsage, Survey},
		{"", Deploy}:        {See, Inspect, ReadUsage, SetVariables, Ship, Survey},
		{"", Hosts}:         {See, Create, Import},
		{"", Customers}:     {See, ReadUsage, Create, Suspend, Configure, SetVariables},
		Everything:          all,
		{"acme", Read}:      {See, Inspect, ReadUsage},
		{"acme", Deploy}:    {See, Inspect, ReadUsage, SetVariables, Ship},
		{"acme", Hosts}:     {See, Create, Import},
		{"acme", Customers}: {See, ReadUsage, Create, Suspend, Configure, SetVariables},
		{"acme", Admin}:     {See, Inspect, ReadUsage, Create, Import, Suspend, Configure, SetVariables, Ship, Manage},
	} {
		for _, action := range all {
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

func TestOnlyTheRolesParse(t *testing.T) {
	for text, want := range map[string]Role{"read": Read, "deploy": Deploy, "hosts": Hosts, "customers": Customers, "admin": Admin, "": "", "Admin": ""} {
		if got, err := ParseRole(text); got != want || (fault.CodeOf(err) == fault.Invalid) != (want == "") {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
}
