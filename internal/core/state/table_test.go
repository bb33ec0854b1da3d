package state

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"torpor/internal/core/claim"
)

func TestEveryVersionOfATableStaysAsItWasWhileOthersBranchFromIt(t *testing.T) {
	type version struct {
		table table[int]
		model map[string]int
	}
	branch := func(from version, seed uint64) (versions []version) {
		dice, next := rand.New(rand.NewPCG(seed, 0)), version{from.table, maps.Clone(from.model)}
		for step := range 3000 {
			if key := strconv.Itoa(dice.IntN(1000)); dice.IntN(3) == 0 {
				next.table.remove(key)
				delete(next.model, key)
			} else {
				next.table.put(key, step)
				next.model[key] = step
			}
			if step%100 == 0 {
				versions = append(versions, version{next.table, maps.Clone(next.model)})
			}
		}
		return versions
	}
	trunk, branches := branch(version{model: map[string]int{}}, 0), make([][]version, 3)
	var branching sync.WaitGroup
	for i := range branches {
		branching.Go(func() { branches[i] = branch(trunk[15], uint64(i+1)) })
	}
	branching.Wait()
	for _, v := range slices.Concat(append(branches, trunk)...) {
		keys := slices.Sorted(maps.Keys(v.model))
		equal(t, "the keys", slices.Collect(v.table.keys("")), keys)
		equal(t, "the length", v.table.len(), len(keys))
		var later []int
		for _, key := range keys {
			if value, _ := v.table.get(key); value != v.model[key] {
				t.Fatalf("%s is %d, want %d", key, value, v.model[key])
			}
			if key >= "5" {
				later = append(later, v.model[key])
			}
		}
		equal(t, "the values from a key on", slices.Collect(v.table.from("5")), later)
	}
}

func TestARestoredStateIsNotChangedByTheCommandsThatFollow(t *testing.T) {
	create := func(name string) (CreateHost, HostRef) {
		ref := HostRef{Name: name + ".test", Incarnation: name}
		return CreateHost{Host: ref, App: "default/notes", Key: name}, ref
	}
	first, _ := create("first")
	second, ref := create("second")
	records := deployed(t).do(first).Records()
	restored, err := Restore(func(yield func(Record, error) bool) {
		for record := range records {
			yield(record, nil)
		}
	})
	equal(t, "the error", err, nil)
	rows := func(s *State) []int {
		return []int{s.claims.len(), s.hostsByApp.len(), s.incarnations.len(), s.hostsByKey.len()}
	}
	before := rows(restored)
	after, _, err := restored.Apply(99, time.Time{}, second)
	equal(t, "the error", err, nil)
	equal(t, "the rows", rows(restored), before)
	equal(t, "claimed before and after", []bool{restored.Claimed(ref.Incarnation), after.Claimed(ref.Incarnation)}, []bool{false, true})
}

func TestAnIncarnationIsClaimedUntilItsHostIsGone(t *testing.T) {
	ref := HostRef{Name: "brief.test", Incarnation: "brief"}
	l := deployed(t).do(CreateHost{Host: ref, App: "default/notes"}, CompleteCreate{Host: ref})
	equal(t, "claimed", l.Claimed(ref.Incarnation), true)
	equal(t, "claimed after the delete", l.remove(ref).Claimed(ref.Incarnation), false)
}

func TestReenrollingChangesNoEarlierStateAndIsNotChangedByALaterOne(t *testing.T) {
	l := deployed(t)
	for i := range 50 {
		ref := HostRef{Name: strconv.Itoa(i) + ".test", Incarnation: strconv.Itoa(i)}
		l.do(CreateHost{Host: ref, App: "default/notes"}, CompleteCreate{Host: ref})
	}
	old := l.lose("n1").by("n1")
	before := l.at(0)
	reenrolled := l.do(Reenroll{By: old}).at(0)
	l.do(SetStopped{Host: HostRef{Name: "7.test", Incarnation: "7"}, Stopped: true})
	equal(t, "the hosts", reenrolled.HostCount(), before.HostCount())
	for was := range before.Claims("") {
		is, _ := reenrolled.Claim(was.Name)
		equal(t, "the holders of "+was.Name, []claim.Holder{was.Holder, is.Holder}, []claim.Holder{old, l.by("n1")})
		equal(t, "stopped", is.Stopped, false)
	}
}
