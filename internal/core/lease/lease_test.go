package lease

import (
	"testing"
	"time"
)

const asked = time.Minute

func TestEachLeaseRunsFromWhenItWasAskedForAndALateAnswerShortensNone(t *testing.T) {
	right := Right{}.Renewed(asked)
	for name, c := range map[string]struct {
		right Right
		until time.Duration
	}{
		"no lease":                   {Right{}, 0},
		"a witness before a renewal": {Right{}.Witnessed(asked), 0},
		"a renewal":                  {right, asked + Raft},
		"an older renewal":           {right.Renewed(asked - Tick), asked + Raft},
		"a witness within it":        {right.Witnessed(asked), asked + Raft},
		"a witness after it":         {right.Witnessed(2 * asked), 2*asked + Witness},
		"an older witness":           {right.Witnessed(2 * asked).Witnessed(asked), 2*asked + Witness},
	} {
		if got := c.right.Until(); got != c.until {
			t.Errorf("%s: the right ends at %s, want %s", name, got, c.until)
		}
	}
}

func TestTheStoreIsAskedOnlyAsTheRaftLeaseRunsOutAndFromThenOn(t *testing.T) {
	right := Right{}.Renewed(asked)
	if (Right{}).NeedsWitness(asked) || right.NeedsWitness(asked+steady) {
		t.Error("the store is asked before the first renewal, or while they come")
	}
	if !right.NeedsWitness(asked+Raft-WitnessEvery) || !right.Witnessed(2*asked).NeedsWitness(2*asked) {
		t.Error("the store is not asked in time")
	}
}
