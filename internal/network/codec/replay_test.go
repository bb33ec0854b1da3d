package codec

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// TestMain sets defaults, which the command line overrides: -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "120", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func snapshotOf(s *state.State) []byte {
	var out bytes.Buffer
	if err := WriteRecords(&out, s.Records()); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func show(value any) []byte { return must(json.Marshal(value)) }

// contents prints all of s but its place in the log. It finds the tables by
// reflection, so that an index added later is compared too.
func contents(s *state.State) string {
	var out strings.Builder
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.Type == reflect.TypeFor[state.Meta]() {
			meta := s.Meta()
			meta.Index = 0
			fmt.Fprintf(&out, "%+v\n", meta)
			continue
		}
		if field.Type == reflect.TypeFor[*state.Maintenance]() {
			fmt.Fprintf(&out, "%+v\n", s.Maintenance())
			continue
		}
		tree := value.FieldByName("tree")
		if tree.IsNil() {
			continue
		}
		for entry := range reflect.NewAt(tree.Type().Elem(), tree.UnsafePointer()).MethodByName("Ascend").Seq() {
			stored := entry.FieldByName("value").Elem()
			row := reflect.Indirect(reflect.NewAt(stored.Type().Elem(), stored.UnsafePointer()).Elem()).Interface()
			// A pointer within a row would be printed as an address.
			switch within := row.(type) {
			case state.Operation:
				row = *within.Operation
			case claim.Claim:
				fmt.Fprintf(&out, "%T %+v %+v %+v\n", within.Transition, within.Trial, within.Last, within.Settings)
				within.Trial, within.Last, within.Settings = nil, nil, nil
				row = within
			}
			fmt.Fprintf(&out, "%s %q %+v\n", field.Name, entry.FieldByName("key").String(), row)
		}
	}
	return out.String()
}

func same(t *rapid.T, complaint, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s\ngot:\n%s\nwant:\n%s", complaint, got, want)
	}
}

// replay has an original, which takes commands as they are, and a replica, which
// takes them through the log and is rebuilt from a snapshot at places of the dice's choosing.
type replay struct {
	t                 *rapid.T
	original, replica *state.State
	contents          string
	tookEffect        map[reflect.Type]bool
}

func (r *replay) dice() dice {
	return dice{t: r.t, s: r.original, fresh: fmt.Sprint("id", r.original.Meta().Index)}
}

// keepingLosses has each node announce that it records losses, so that those records are replayed too.
func keepingLosses(cmd state.Command) state.Command {
	switch cmd := cmd.(type) {
	case state.Enroll:
		cmd.Profile.Understands = append([]uint32{state.KeepsLosses}, cmd.Profile.Understands...)
		return cmd
	case state.Announce:
		cmd.Profile.Understands = append([]uint32{state.KeepsLosses}, cmd.Profile.Understands...)
		return cmd
	}
	return cmd
}

func (r *replay) apply(cmd state.Command) {
	cmd = keepingLosses(cmd)
	t, before, index := r.t, r.original, r.original.Meta().Index+1
	at := noon.Add(time.Duration(index))
	next, changes, err := before.Apply(index, at, cmd)
	t.Logf("%T%+[1]v: %v", cmd, err)
	if fault.CodeOf(err) == fault.Internal || next.Meta().Index != index {
		t.Fatalf("the result is %v at index %d", err, next.Meta().Index)
	}
	if after := contents(next); err != nil {
		same(t, "a refused command changed the state", after, r.contents)
	} else if after != r.contents {
		r.tookEffect[reflect.TypeOf(cmd)] = true
		same(t, "a command changed the state that readers hold", contents(before), r.contents)
		again, _, _ := next.Apply(index+1, at.Add(time.Hour), cmd)
		same(t, "a repeated command changed more", contents(again), after)
		checkIndexes(t, next)
		checkClaims(t, before, next, cmd)
	}
	checkAnnounced(t, before, next, changes)

	call := state.Call{Node: "proposer", Number: index, Floor: index - min(index, 2)}
	r.log(Entry{Time: at, Call: call, Command: cmd}, err)
}

// log gives both their entry, and the replica its repeat too.
func (r *replay) log(entry Entry, outcome error) {
	t, index, logged := r.t, entry.Call.Number, throughLog(entry)
	r.original, _, _ = r.original.ApplyOnce(index, entry.Time, entry.Call, entry.Command)
	r.contents = contents(r.original)
	r.replica, _, _ = r.replica.ApplyOnce(index, logged.Time, logged.Call, logged.Command)
	if pick(r.dice(), false, false, true) {
		r.replica = must(ReadSnapshot(bytes.NewReader(snapshotOf(r.replica))))
	}
	replica, changes, err := r.replica.ApplyOnce(index, logged.Time.Add(time.Hour), logged.Call, logged.Command)
	same(t, "a repeat has another outcome", fmt.Sprint(fault.CodeOf(err), err, changes), fmt.Sprint(fault.CodeOf(outcome), outcome, state.Changes{}))
	same(t, "the replica differs", contents(replica), r.contents)
	same(t, "the snapshots differ", string(snapshotOf(replica)), string(snapshotOf(r.original)))
	r.replica = replica
}

func TestAnyCommandsGiveOneStateThroughSnapshotsRefusalsAndRepeats(t *testing.T) {
	tookEffect := map[reflect.Type]bool{}
	rapid.Check(t, func(t *rapid.T) {
		r := replay{t: t, original: new(state.State), replica: new(state.State), contents: contents(new(state.State)), tookEffect: tookEffect}
		// One run in a few begins before the cluster is whole.
		cmds := opening()
		for _, cmd := range cmds[:min(evenly(r.dice(), []int{0, 5, 99, 99, 99, 99, 99, 99}), len(cmds))] {
			r.apply(cmd)
		}
		mix := evenly(r.dice(), [][][]draw{
			{steps, draws}, {steps, draws}, {steps, draws, rolloutDraws, rolloutDraws, rolloutDraws, rolloutDraws},
			{steps, draws, rolloutDraws, rolloutDraws, upkeepDraws, upkeepDraws},
		})
		for range rapid.IntRange(80, 160).Draw(t, "commands") {
			d := r.dice()
			r.apply(evenly(d, evenly(d, mix))(d))
		}
	})
	for _, kind := range commands {
		if !tookEffect[kind] && !t.Failed() {
			t.Errorf("no %s ever took effect; add it to draws", kind)
		}
	}
}
