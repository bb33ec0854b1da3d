package issuance

import (
	"fmt"
	"testing"
	"time"
)

func TestNoRunOfNewNamesTakesTheWholeBudget(t *testing.T) {
	type owners func(i int) Owner
	for name, c := range map[string]struct {
		greedy owners
		other  Owner
	}{
		"one host's aliases":  {func(int) Owner { return Owner{AliasOf: "a", Account: "x"} }, Owner{AliasOf: "b", Account: "x"}},
		"many hosts' aliases": {func(i int) Owner { return Owner{AliasOf: fmt.Sprint(i)} }, Owner{}},
		"one account's hosts": {func(int) Owner { return Owner{Account: "x"} }, Owner{AliasOf: "b", Account: "y"}},
		"one account's aliases, and then its hosts": {func(i int) Owner {
			if i < 100 {
				return Owner{AliasOf: "a", Account: "x"}
			}
			return Owner{Account: "x"}
		}, Owner{Account: "y"}},
	} {
		for _, limits := range []Limits{limits, {Orders: DefaultOrders}} {
			var budget Budget
			admitted := 0
			for now := start; now.Before(start.Add(3 * day)); now = now.Add(time.Hour) {
				for i := range 200 {
					attempt := Attempt{Domain: "example.com", Owner: c.greedy(i)}
					if budget.Admit(attempt, limits, now).Until.IsZero() {
						budget = budget.Spend(attempt, limits, now)
						admitted++
					}
				}
				if wait := budget.Admit(Attempt{Domain: "example.com", Owner: c.other}, limits, now); !wait.Until.IsZero() {
					t.Fatalf("after %s at %v, with %+v, another name waits: %s", name, now, limits, wait.Reason)
				}
			}
			// What nobody else wants is not wasted: the common part, and all that three days refill.
			if admitted < 40 {
				t.Errorf("%s got only %d attempts with %+v", name, admitted, limits)
			}
		}
	}
}

func TestARenewalNeedsNoShare(t *testing.T) {
	var budget Budget
	attempt := Attempt{Owner: Owner{AliasOf: "a"}}
	for budget.Admit(attempt, limits, start).Until.IsZero() {
		budget = budget.Spend(attempt, limits, start)
	}
	attempt.Replaces = life
	if wait := budget.Admit(attempt, limits, start); !wait.Until.IsZero() {
		t.Errorf("it waits: %+v", wait)
	}
}
