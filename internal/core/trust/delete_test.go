package trust

import (
	"testing"

	"torpor/internal/core/claim"
)

func TestACleanUpGoesOnOnlyWhileNothingCanShareWhatItDeletes(t *testing.T) {
	self, kept := claim.Holder{Node: "n1", Enrollment: 3}, claim.Position{Epoch: 2, Round: 4}
	serving := claim.Claim{
		Placement: claim.Placement{Holder: self},
		Data:      claim.Data{Source: claim.Position{Epoch: 2, Round: 7}, Attempt: 2},
	}
	in := func(transition claim.Transition) func(*claim.Claim) {
		return func(c *claim.Claim) { c.Transition = transition }
	}
	for name, row := range map[string]struct {
		change func(*claim.Claim)
		want   bool
	}{
		"more rounds":                  {func(c *claim.Claim) { c.Source.Round, c.Version = 9, 9 }, true},
		"a move that is staging":       {in(claim.Moving{Phase: claim.Staging}), true},
		"a swap":                       {in(claim.Swapping{}), true},
		"a trial from a kept point":    {func(c *claim.Claim) { c.Trial = &claim.Trial{Point: kept} }, true},
		"a trial from another point":   {func(c *claim.Claim) { c.Trial = &claim.Trial{Point: c.Source} }, false},
		"another holder":               {func(c *claim.Claim) { c.Holder.Node = "n2" }, false},
		"a later enrollment":           {func(c *claim.Claim) { c.Holder.Enrollment++ }, false},
		"a new attempt":                {func(c *claim.Claim) { c.Attempt++ }, false},
		"a new source":                 {func(c *claim.Claim) { c.Source.Epoch++ }, false},
		"a move that is cutting":       {in(claim.Moving{Phase: claim.Cutting}), false},
		"a move that is installing":    {in(claim.Moving{Phase: claim.Installing}), false},
		"a move that is being probed":  {in(claim.Moving{Phase: claim.Probing}), false},
		"a relocation":                 {in(claim.Relocating{}), false},
		"a restore":                    {in(claim.Restoring{}), false},
		"a delete":                     {in(claim.Deleting{}), false},
		"a delete that is cleaning up": {in(claim.Parking{}), false},
	} {
		changed := serving
		row.change(&changed)
		if got := MayDelete(serving, changed, self, []claim.Position{kept}); got != row.want {
			t.Errorf("after %s: %t", name, got)
		}
		// A plan that was made during a transition stays refused when the transition is over.
		if changed.Transition != nil && MayDelete(changed, serving, self, nil) != row.want {
			t.Errorf("planned during %s: %t", name, !row.want)
		}
	}
}
