package state

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

// checkTurns checks that one of a host's operations runs at most, and follows each blocker to its end.
func checkTurns(ops []queue.Operation, decide func(queue.Operation) queue.Decision) error {
	started := slices.DeleteFunc(slices.Clone(ops), func(op queue.Operation) bool { return !op.Started() })
	if slices.ContainsFunc(started, func(op queue.Operation) bool { return op.Action == queue.Destroy }) {
		// A destroy does not wait for a build to settle.
		started = slices.DeleteFunc(started, func(op queue.Operation) bool { return op.Action == queue.Swap && op.State == queue.AwaitingHealth })
	}
	if len(started) > 1 {
		return fmt.Errorf("%d operations run", len(started))
	}
	for at := range ops {
		for hops := 0; !ops[at].Started(); hops++ {
			b := decide(ops[at]).Blocker
			if b == nil {
				break
			}
			if b.Code == queue.BetaWork && ops[at].Asked(queue.Beta) || b.Code == queue.RolloutWork && ops[at].Asked(queue.Rollout) {
				return errors.New("an operation waits for its own source")
			}
			if b.Code != queue.Conflict {
				break
			}
			at = slices.IndexFunc(ops, func(op queue.Operation) bool { return b.Link == fmt.Sprint("/v1/operations/", op.ID) })
			if at < 0 || hops == len(ops) {
				return errors.New("blockers form a cycle, or name what is over")
			}
		}
	}
	return nil
}

// checkData relies on the names of folders to sort by age.
func checkData(c *claim.Claim, start Start) error {
	if start.ID().Build.Content() < c.Base().Content() {
		return fmt.Errorf("%s would start on the data of %s", start.ID(), c.Base())
	}
	return nil
}

func played(t *testing.T, seed uint64, seen map[string]bool) *mix {
	l := serving(t).woken(first).do(CreateHost{Host: imported, App: notes}, CompleteCreate{imported}).woken(imported).ran(imported)
	m := &mix{ledger: l, dice: rand.New(rand.NewPCG(seed, 7)), seen: seen}
	for range 40 + m.dice.IntN(200) {
		m.play()
	}
	return m
}

func TestAnyMixOfSourcesTakesTurnsAndDrainsOnceAllHoldsLift(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(150) {
		if m := played(t, seed, seen); !m.drains("") {
			t.Fatalf("seed %d leaves %+v\nof %+v\nafter %s", seed, slices.Collect(m.LiveOperations()), m.app(), m.history())
		}
	}
	for _, want := range []string{
		"beta", "campaign", "watchdog", "maintenance", queue.Capacity, queue.Held, queue.Conflict, queue.BetaWork,
		queue.RolloutWork, queue.Transition, queue.AwaitingEmpty, queue.Canary, queue.Concurrency,
	} {
		equal(t, "the mixes have reached "+want, seen[want], true)
	}
}

func TestTheMixesNoticeEachHoldThatIsNotLifted(t *testing.T) {
	for kept := range lifts {
		seed := uint64(0)
		for played(t, seed, map[string]bool{}).drains(kept) {
			seed++
			if seed == 300 {
				t.Fatalf("every queue drains though %s is not lifted", kept)
			}
		}
	}
}

func TestTheChecksNoticeTwoTurnsACycleAndAnOlderBuild(t *testing.T) {
	pair := func(state queue.State) []queue.Operation {
		return []queue.Operation{{ID: 1, State: state}, {ID: 2, State: state}}
	}
	forTheOther := func(op queue.Operation) queue.Decision {
		return queue.Decision{Blocker: &queue.Blocker{Code: queue.Conflict, Link: fmt.Sprint("/v1/operations/", 3-op.ID)}}
	}
	for want, err := range map[string]error{
		"2 operations run": checkTurns(pair(queue.Running), forTheOther),
		"blockers form a cycle, or name what is over": checkTurns(pair(queue.Waiting), forTheOther),
		"v1 would start on the data of v2":            checkData(&claim.Claim{Builds: claim.Builds{BoundTo: buildid.Parse("v2")}}, Start{Build: &Build{ID: buildid.Parse("v1")}}),
	} {
		equal(t, "the complaint", fmt.Sprint(err), want)
	}
}
