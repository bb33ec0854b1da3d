package rollout

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
)

func in(phase Phase) Rollout { return Rollout{ID: "r1", Build: buildid.Parse("new"), Phase: phase} }

func TestASkippedCanaryMakesRoomForAnother(t *testing.T) {
	r := in(Trying)
	r.Canary = "a"
	if got := r.Skip("b"); got.Canary != "a" {
		t.Errorf("after another's skip: %+v", got)
	}
	if got := r.Skip("a").Skip("a"); got.Canary != "" || got.Promoted() || !got.Active() || len(got.Skipped) != 1 {
		t.Errorf("after its own skip: %+v", got)
	}
}

func TestWhichHostIsTheCanaryAndWhichSwapNext(t *testing.T) {
	type hosts = []*claim.Claim
	host := func(name string) *claim.Claim {
		return &claim.Claim{Identity: claim.Identity{Name: name, Incarnation: name}}
	}
	a, b, held, blank, sleeper := host("a"), host("b"), host("held"), host("blank"), host("sleeper")
	fenced, stopped, leaving, skipped, pinned := host("fenced"), host("stopped"), host("leaving"), host("skipped"), host("pinned")
	fenced.Fence.Generation, stopped.Stopped, leaving.Transition, pinned.Pin = 1, true, claim.Deleting{}, buildid.Parse("old")
	held.BoundTo, sleeper.Good = buildid.Parse("bad"), buildid.Parse("old")
	risky, parked := host("risky"), host("parked")
	parked.Hold = claim.Once
	isParked, isRisky := func(c *claim.Claim) bool { return c.Hold != "" }, func(c *claim.Claim) bool { return c == risky }
	unfit := hosts{fenced, stopped, leaving, skipped, pinned}
	all := append(slices.Clone(unfit), blank, sleeper, a, b)

	for name, test := range map[string]struct {
		rollout    Rollout
		first      *claim.Claim
		awake, all hosts
		want       string
	}{
		"one awake host tries the build":          {in(Trying), nil, hosts{a, b}, all, "a: b"},
		"the deploy's choice comes first":         {in(Trying), blank, hosts{a, held}, all, "blank: a held"},
		"a choice that is closed is passed over":  {in(Trying), stopped, hosts{a}, all, "a:"},
		"a held host goes before a healthy one":   {in(Trying), nil, hosts{a, held}, all, "held: a"},
		"a sleeper with data if no other can":     {in(Trying), nil, unfit, all, "sleeper:"},
		"a host that never woke if there is none": {in(Trying), nil, nil, hosts{stopped, blank}, "blank:"},
		"a sleeper goes before a risky host":      {in(Trying), nil, hosts{risky}, hosts{risky, sleeper}, "sleeper: risky"},
		"a risky host goes before a parked one":   {in(Trying), nil, hosts{parked, risky}, hosts{parked, risky}, "risky: parked"},
		"the deploy may choose a risky host":      {in(Trying), risky, hosts{a}, all, "risky: a"},
		"no host can try it":                      {in(Trying), nil, unfit, unfit, ":"},
		"there is only one canary":                {Rollout{Phase: Trying, Canary: "b"}, nil, hosts{a}, all, ": a"},
		"it gives up after three that failed":     {Rollout{Phase: Trying, Skipped: []string{"x", "y"}, Reason: "not-saved"}, nil, hosts{a}, all, ":"},
		"awake hosts swap":                        {in(Swapping), nil, hosts{a, b}, all, ": a b"},
		"sleepers and closed hosts never swap":    {in(Swapping), nil, unfit, all, ":"},
	} {
		step, got := test.rollout.Skip("skipped").Next(test.first, test.awake, slices.Values(test.all), isParked, isRisky), []string{":"}
		if step.Canary != nil {
			got[0] = step.Canary.Name + ":"
		}
		for _, c := range step.Swaps {
			got = append(got, c.Name)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %q", name, got, test.want)
		}
	}
}
