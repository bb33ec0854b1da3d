package rollout

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/claim"
)

func in(phase Phase) Rollout { return Rollout{ID: "r1", Build: "new", Phase: phase} }

func TestABuildIsPromotedByAPassAndNotByASkipOrAFailure(t *testing.T) {
	if got := in(Trying).After("a", Result{Outcome: Passed}); !got.Promoted() || !got.Active() || got.Swapped != 1 {
		t.Errorf("after a pass: %+v", got)
	}
	if got := in(Trying).After("a", Result{Outcome: Skipped}); got != in(Trying) || got.Promoted() {
		t.Errorf("after a skip: %+v", got)
	}
	got := in(Trying).After("a", Result{Outcome: Broke, Reason: "exited", Message: "status 1"})
	if got.Promoted() || got.Active() || got.FailedOn != "a" || got.Reason != "exited" || got.Message != "status 1" {
		t.Errorf("after a failure: %+v", got)
	}
}

func TestABuildThatNoHostCouldTryStillGoesThroughSwapping(t *testing.T) {
	if first := in(Trying).Finish(); first.Phase != Swapping || first.Finish().Phase != Done {
		t.Errorf("the phases are %s, then %s", first.Phase, first.Finish().Phase)
	}
}

func TestWhichHostsSwapNext(t *testing.T) {
	host := func(name string) *claim.Claim { return &claim.Claim{Name: name, Incarnation: name} }
	a, b, c, sleeper := host("a"), host("b"), host("c"), host("sleeper")
	fenced, stopped, leaving, skipped := host("fenced"), host("stopped"), host("leaving"), host("skipped")
	fenced.Fence.Generation, stopped.Stopped, leaving.Transition = 1, true, claim.Deleting{}
	unfit := []Running{{fenced, "old"}, {stopped, "old"}, {leaving, "old"}, {skipped, "old"}}
	all := []*claim.Claim{fenced, stopped, leaving, skipped, sleeper, a, b, c}

	for name, test := range map[string]struct {
		phase   Phase
		running []Running
		all     []*claim.Claim
		want    string
	}{
		"one running host tries the build":     {Trying, []Running{{a, "old"}, {b, "old"}}, all, "a"},
		"a host already on it can try it":      {Trying, []Running{{a, "new"}}, all, "a"},
		"a sleeper tries it if no other can":   {Trying, unfit, all, "sleeper"},
		"no host can try it":                   {Trying, unfit, all[:4], ""},
		"swaps keep to the limit":              {Swapping, []Running{{a, "old"}, {b, "old"}, {c, "old"}}, all, "a b"},
		"hosts on the new build are left":      {Swapping, []Running{{a, "new"}, {b, "old"}}, all, "b"},
		"sleepers and closed hosts never swap": {Swapping, unfit, all, ""},
	} {
		var got []string
		for _, c := range in(test.phase).Next(test.running, slices.Values(test.all), map[string]bool{"skipped": true}, 2) {
			got = append(got, c.Name)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %q", name, got, test.want)
		}
	}
}
