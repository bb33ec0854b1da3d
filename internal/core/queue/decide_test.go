package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func waiting(id uint64, action Action, kinds ...Kind) Operation {
	op := Operation{ID: id, Action: action, State: Waiting}
	for _, kind := range kinds {
		op.Sources = append(op.Sources, Source{Kind: kind})
	}
	return op
}

func (o Operation) in(state State) Operation {
	o.State = state
	return o
}

func TestTheLowestSourceGivesTheRankUnlessOneIsTheWatchdog(t *testing.T) {
	for want, sets := range [][][]Kind{
		{{Beta}, {Maintenance, Beta}}, {{Rollout}, {Rollout, Maintenance}}, {{}, {Watchdog}, {Beta, Watchdog}}, {{Maintenance}},
	} {
		for _, kinds := range sets {
			if got := waiting(1, Restart, kinds...).Rank(); got != want {
				t.Errorf("%v ranks %d, want %d", kinds, got, want)
			}
		}
	}
}

func TestWhatIsDecidedOfAWaitingOperation(t *testing.T) {
	const starts, withdrawn, stopped = "starts", "its requester withdrew or replaced it", "its operator has stopped the host"
	const closed, replaced = "its incident has closed", "a later stop or start has replaced it"
	wants := func(kind Kind) Vote { return Vote{Source: Source{Kind: kind}, Wants: true} }
	drops := func(kind Kind) Vote { return Vote{Source: Source{Kind: kind}} }
	holds := func(kind Kind) Vote { return Vote{Source: Source{Kind: kind}, Hold: &Blocker{Code: Held}} }
	votes := func(votes ...Vote) Facts { return Facts{Votes: votes} }
	beside := func(others ...Operation) []Operation { return others }
	outside := func(f Facts) Facts {
		f.Beta, f.Rollout, f.Limit = &Blocker{Code: BetaWork}, &Blocker{Code: RolloutWork}, &Blocker{Code: Canary}
		return f
	}
	full, rollout, limit := &Blocker{Code: Capacity}, &Blocker{Code: RolloutWork}, &Blocker{Code: Canary}
	for name, test := range map[string]struct {
		action Action
		facts  Facts
		others []Operation
		want   string
	}{
		"no sources":                           {Restart, Facts{}, nil, starts},
		"one source that wants it is enough":   {Swap, votes(drops(Beta), wants(Rollout)), nil, starts},
		"one source that holds it is enough":   {Swap, votes(wants(Beta), holds(Rollout)), nil, Held},
		"no source points at it":               {Swap, votes(drops(Rollout)), nil, withdrawn},
		"a closed incident decides":            {Swap, votes(wants(Rollout), drops(Watchdog)), nil, closed},
		"an open incident decides":             {Swap, votes(holds(Rollout), wants(Watchdog)), nil, starts},
		"the watchdog's policy decides":        {Swap, votes(wants(Rollout), holds(Watchdog)), nil, Held},
		"a stop cancels the watchdog's work":   {Swap, Facts{Votes: []Vote{wants(Watchdog)}, Stopped: true}, nil, stopped},
		"a stop cancels maintenance":           {Swap, Facts{Votes: []Vote{holds(Maintenance)}, Stopped: true}, nil, stopped},
		"a stop cancels a restart":             {Restart, Facts{Stopped: true}, nil, stopped},
		"a stop replaces a start":              {Start, Facts{Stopped: true}, nil, replaced},
		"a start replaces a stop":              {Stop, Facts{}, nil, replaced},
		"a start passes those that wait":       {Start, Facts{Beta: full, Rollout: rollout}, beside(waiting(1, Swap, Beta)), starts},
		"a start waits for one that has begun": {Start, Facts{}, beside(waiting(9, Swap, Beta).in(Running)), "operation 9"},
		"capacity comes first":                 {Restart, outside(Facts{Capacity: full}), beside(waiting(1, Restart)), Capacity},
		"a destroy passes those that wait":     {Destroy, Facts{Capacity: full, Beta: full, Rollout: rollout}, beside(waiting(1, Start)), starts},
		"a destroy passes a swap's settling":   {Destroy, Facts{}, beside(waiting(1, Swap).in(AwaitingHealth)), starts},
		"a destroy waits for a swap":           {Destroy, Facts{}, beside(waiting(1, Swap).in(Running)), "operation 1"},
		"a destroy waits for a restart":        {Destroy, Facts{}, beside(waiting(1, Restart).in(AwaitingHealth)), "operation 1"},
		"one that has started is named first":  {Restart, Facts{}, beside(waiting(1, Restart), waiting(9, Restart, Maintenance).in(Running)), "operation 9"},
		"a younger destroy goes first":         {Restart, Facts{}, beside(waiting(9, Destroy)), "operation 9"},
		"a lower rank goes first":              {Restart, Facts{}, beside(waiting(1, Restart), waiting(9, Swap, Rollout)), "operation 9"},
		"a tie goes to the older":              {Restart, outside(Facts{}), beside(waiting(1, Restart, Watchdog)), "operation 1"},
		"the younger and the higher wait":      {Restart, Facts{}, beside(waiting(9, Restart), waiting(1, Restart, Maintenance)), starts},
		"one that is void blocks nobody":       {Restart, Facts{}, beside(waiting(1, Stop)), starts},
		"a beta comes before a campaign":       {Restart, outside(Facts{}), nil, BetaWork},
		"a rollout comes before the limits":    {Restart, Facts{Rollout: rollout, Limit: limit}, nil, RolloutWork},
		"a beta waits only for the limits":     {Swap, outside(votes(wants(Beta))), nil, Canary},
		"nothing waits for its own sources":    {Swap, outside(votes(wants(Watchdog), wants(Beta), wants(Rollout))), nil, Canary},
	} {
		op := waiting(5, test.action)
		for _, vote := range test.facts.Votes {
			op.Sources = append(op.Sources, vote.Source)
		}
		got := starts
		switch d := Decide(op.ID, append(wanted(test.others), Case{op, test.facts})); {
		case d.Cancel != "":
			got = d.Cancel
		case d.Blocker != nil && d.Blocker.Code == Conflict && d.Blocker.Clears && d.Blocker.Link != "":
			got = d.Blocker.Label
		case d.Blocker != nil:
			got = d.Blocker.Code
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// wanted gives each operation the votes of all its sources.
func wanted(ops []Operation) (cases []Case) {
	for _, op := range ops {
		c := Case{Operation: op}
		for _, source := range op.Sources {
			c.Votes = append(c.Votes, Vote{Source: source, Wants: true})
		}
		cases = append(cases, c)
	}
	return cases
}

func decideAmong(ops []Operation, i int) Decision { return Decide(ops[i].ID, wanted(ops)) }

// checkQueue follows each operation's blockers to one that has started or may start.
func checkQueue(ops []Operation) error {
	started := slices.DeleteFunc(slices.Clone(ops), func(op Operation) bool { return !op.Started() })
	if slices.ContainsFunc(started, func(op Operation) bool { return op.Action == Destroy }) {
		// A destroy does not wait for a build to settle.
		started = slices.DeleteFunc(started, func(op Operation) bool { return op.Action == Swap && op.State == AwaitingHealth })
	}
	if len(started) > 1 {
		return fmt.Errorf("%d have started", len(started))
	}
	for from := range ops {
		for at, hops := from, 0; !ops[at].Started(); hops++ {
			blocker := decideAmong(ops, at).Blocker
			if blocker == nil {
				break
			}
			at = slices.IndexFunc(ops, func(op Operation) bool { return blocker.Link == fmt.Sprint("/v1/operations/", op.ID) })
			if at < 0 || hops == len(ops) {
				return fmt.Errorf("operation %d waits for ever", ops[from].ID)
			}
		}
	}
	return nil
}

func TestOneOperationRunsOnAHostAtATimeAndBlockersFormNoCycle(t *testing.T) {
	actions, kinds := []Action{Start, Stop, Restart, Swap, Swap, Destroy}, []Kind{Beta, Rollout, Watchdog, Maintenance}
	for seed := range uint64(100) {
		dice := rand.New(rand.NewPCG(seed, 0))
		var ops []Operation
		for id := range uint64(80) {
			switch i := dice.IntN(min(len(ops)+1, 7)); {
			case i == len(ops):
				dice.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
				ops = append(ops, waiting(id, actions[dice.IntN(len(actions))], kinds[:dice.IntN(3)]...))
			case ops[i].State == Running && ops[i].Action != Destroy && dice.IntN(2) == 0:
				ops[i].State = AwaitingHealth
			case ops[i].Started(), decideAmong(ops, i).Cancel != "":
				ops = slices.Delete(ops, i, i+1)
			case decideAmong(ops, i) == Decision{}:
				ops[i].State = Running
			}
			if err := checkQueue(ops); err != nil {
				t.Fatalf("seed %d: %v in %+v", seed, err, ops)
			}
		}
	}
}
