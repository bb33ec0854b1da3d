package codec

import (
	"bytes"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"torpor/internal/core/state"
	"torpor/internal/verify/fuzzing"
)

// addPinned seeds f with the stored forms whose names start with prefix.
func addPinned(f *testing.F, prefix string) {
	for line := range strings.Lines(string(must(os.ReadFile(goldenFile)))) {
		if name, digits, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, prefix) {
			f.Add(must(hex.DecodeString(digits)))
		}
	}
}

// opened returns the state before each command of the opening, and after the last.
func opened() []*state.State {
	states := []*state.State{new(state.State)}
	for i, cmd := range opening() {
		next, _, _ := states[i].Apply(uint64(i+1), noon, cmd)
		states = append(states, next)
	}
	return states
}

// An entry that made Apply panic would stop every node, at every start.
func FuzzAnyEntryThatDecodesAppliesAlikeOnEveryReplica(f *testing.F) {
	addPinned(f, "command/")
	for _, cmd := range opening() {
		f.Add(must(EncodeEntry(Entry{Time: noon, Command: cmd})))
	}
	states := opened()
	last := len(states) - 1
	f.Fuzz(func(t *testing.T, data []byte) {
		var entry Entry
		var err error
		fuzzing.Allocates(t, 2000*len(data), func() { entry, err = DecodeEntry(data) })
		if err != nil {
			fuzzing.Readable(t, err)
			return
		}
		logged := throughLog(entry)
		if again := throughLog(logged); !reflect.DeepEqual(again, logged) {
			t.Fatalf("%+v comes back as %+v", logged, again)
		}
		for _, before := range []*state.State{states[0], states[last-1], states[last]} {
			restored := must(ReadSnapshot(bytes.NewReader(snapshotOf(before))))
			one, _, _ := before.ApplyOnce(99, entry.Time, entry.Call, entry.Command)
			other, _, _ := restored.ApplyOnce(99, entry.Time, entry.Call, entry.Command)
			if !bytes.Equal(snapshotOf(one), snapshotOf(other)) {
				t.Fatalf("after %+v the replicas differ", entry.Command)
			}
		}
	})
}

func FuzzASnapshotThatIsReadIsWrittenAgainUnchanged(f *testing.F) {
	addPinned(f, "record/")
	states := opened()
	f.Add(snapshotOf(states[len(states)-1]))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s *state.State
		var err error
		fuzzing.Allocates(t, maxRecord+4000*len(data), func() { s, err = ReadSnapshot(bytes.NewReader(data)) })
		if err != nil {
			fuzzing.Readable(t, err)
			return
		}
		// A message that is present but empty is left out from the second writing on.
		written := snapshotOf(must(ReadSnapshot(bytes.NewReader(snapshotOf(s)))))
		if again := snapshotOf(must(ReadSnapshot(bytes.NewReader(written)))); !bytes.Equal(again, written) {
			t.Fatalf("%x comes back as %x", written, again)
		}
		if _, err := ReadSnapshot(bytes.NewReader(written[:len(written)-1])); err == nil {
			t.Fatal("a snapshot that is cut short is accepted")
		}
	})
}
