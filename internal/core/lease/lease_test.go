package lease

import (
	"testing"
	"time"
)

const asked = time.Minute

func TestEachLeaseRunsFromWhenItWasAskedForAndALateAnswerShortensNone(t *testing.T) {
	leases := Leases{}.Renewed(asked)
	for name, c := range map[string]struct {
		leases Leases
		until  time.Duration
	}{
		"no lease":                   {Leases{}, 0},
		"a witness before a renewal": {Leases{}.Witnessed(asked), 0},
		"a renewal":                  {leases, asked + Raft},
		"an older renewal":           {leases.Renewed(asked - Tick), asked + Raft},
		"a witness within it":        {leases.Witnessed(asked), asked + Raft},
		"a witness after it":         {leases.Witnessed(2 * asked), 2*asked + Witness},
		"an older witness":           {leases.Witnessed(2 * asked).Witnessed(asked), 2*asked + Witness},
	} {
		if got := c.leases.Until(); got != c.until {
			t.Errorf("%s: the right ends at %s, want %s", name, got, c.until)
		}
	}
}

func TestTheStoreIsAskedOnlyAsTheRaftLeaseRunsOutAndFromThenOn(t *testing.T) {
	leases := Leases{}.Renewed(asked)
	if (Leases{}).NeedsWitness(asked) || leases.NeedsWitness(asked+steady) {
		t.Error("the store is asked before the first renewal, or while they come")
	}
	if !leases.NeedsWitness(asked+Raft-WitnessEvery) || !leases.Witnessed(2*asked).NeedsWitness(2*asked) {
		t.Error("the store is not asked in time")
	}
}
