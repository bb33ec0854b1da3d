package codec

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"reflect"
	"slices"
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
	if err := WriteSnapshot(&out, s); err != nil {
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
		tree := value.FieldByName("tree")
		if tree.IsNil() {
			continue
		}
		root := reflect.NewAt(tree.Type().Elem(), tree.UnsafePointer()).MethodByName("Root").Call(nil)[0]
		next := root.MethodByName("Iterator").Call(nil)[0].MethodByName("Next")
		for entry := next.Call(nil); entry[2].Bool(); entry = next.Call(nil) {
			fmt.Fprintf(&out, "%s %q %+v\n", field.Name, entry[0].Bytes(), reflect.Indirect(entry[1]))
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

// The original takes commands as they are. The replica takes them through the
// log, and is rebuilt from a snapshot at places of the dice's choosing.
func TestAnyCommandsGiveOneStateThroughSnapshotsRefusalsAndRepeats(t *testing.T) {
	tookEffect := map[reflect.Type]bool{}
	rapid.Check(t, func(t *rapid.T) {
		original, replica := new(state.State), new(state.State)
		before := contents(original)
		for index := range uint64(rapid.IntRange(30, 120).Draw(t, "commands")) {
			d := dice{t: t, s: original, fresh: fmt.Sprint("id", index)}
			cmd, at := draws[rapid.IntRange(0, len(draws)-1).Draw(t, "kind")](d), noon.Add(time.Duration(index))
			next, changes, err := original.Apply(index+1, at, cmd)
			t.Logf("%T%+[1]v: %v", cmd, err)
			after := contents(next)
			if err != nil {
				same(t, "a refused command changed the state", after, before)
			}
			if fault.CodeOf(err) == fault.Internal || next.Meta().Index != index+1 {
				t.Fatalf("the result is %v at index %d", err, next.Meta().Index)
			}
			if after != before {
				tookEffect[reflect.TypeOf(cmd)] = true
				same(t, "a command changed the state that readers hold", contents(original), before)
				again, _, _ := next.Apply(index+2, at.Add(time.Hour), cmd)
				same(t, "a repeated command changed more", contents(again), after)
			}
			checkAnnounced(t, original, next, changes)
			checkIndexes(t, next)

			logged, loggedAt, err := DecodeEntry(must(EncodeEntry(cmd, at)))
			if err != nil {
				t.Fatal(err)
			}
			replica, _, _ = replica.Apply(index+1, loggedAt, logged)
			if pick(d, false, false, true) {
				replica = must(ReadSnapshot(bytes.NewReader(snapshotOf(replica))))
			}
			same(t, "the replica differs", contents(replica), after)
			same(t, "the snapshots differ", string(snapshotOf(replica)), string(snapshotOf(next)))
			original, before = next, after
		}
	})
	for _, k := range commands {
		if !tookEffect[k.core] {
			t.Errorf("no %s ever took effect; add it to draws", k.core)
		}
	}
}

// checkAnnounced checks that watchers hear of just the hosts that changed, and of each app that did.
func checkAnnounced(t *rapid.T, before, after *state.State, changes state.Changes) {
	for _, name := range hostNames {
		was, _ := before.Claim(name)
		is, _ := after.Claim(name)
		changed := !reflect.DeepEqual(was, is)
		if changed != slices.Contains(changes.Hosts, name) {
			t.Fatalf("%+v became %+v, announced as %+v", was, is, changes)
		}
		if changed && was != nil && is != nil && is.Version != was.Version+1 {
			t.Fatalf("version %d follows %d", is.Version, was.Version)
		}
	}
	for _, name := range appNames {
		was, _ := before.App(name)
		if is, _ := after.App(name); !reflect.DeepEqual(was, is) && !slices.Contains(changes.Apps, name) {
			t.Fatalf("%+v became %+v unannounced", was, is)
		}
	}
}

// checkIndexes compares what the indexes answer with a search of all claims.
func checkIndexes(t *rapid.T, s *state.State) {
	check := func(index string, got []*claim.Claim, wanted func(*claim.Claim) bool) {
		var want []*claim.Claim
		for _, name := range hostNames {
			if c, ok := s.Claim(name); ok && wanted(c) {
				want = append(want, c)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s gives %s, want %s", index, show(got), show(want))
		}
	}
	check("InTransition", slices.Collect(s.InTransition()), func(c *claim.Claim) bool { return c.Transition != nil })
	for _, after := range append([]string{""}, hostNames...) {
		check("Claims", slices.Collect(s.Claims(after)), func(c *claim.Claim) bool { return c.Name > after })
		for _, app := range appNames {
			check("ClaimsOf", slices.Collect(s.ClaimsOf(app, after)), func(c *claim.Claim) bool { return c.App == app && c.Name > after })
		}
	}
	for _, app := range appNames {
		hosts := len(slices.Collect(s.ClaimsOf(app, "")))
		if _, err := s.App(app); s.HostCountOf(app) != hosts || hosts > 0 && err != nil {
			t.Fatalf("%s counts %d of its %d hosts (%v)", app, s.HostCountOf(app), hosts, err)
		}
	}
}
