package codec

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

const goldenFile = "testdata/format.txt"

var update = flag.Bool("update", false, "rewrite "+goldenFile)

func pinned(m proto.Message) []byte {
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

// full fills the released fields. It sets every other boolean, so that two neighbours cannot change places unseen.
func full[I any](t *testing.T, of reflect.Type) I {
	f := filler{t: t, releasedOnly: true, transition: reflect.TypeFor[claim.Moving](), isTrue: func(nth int) bool { return nth%2 == 1 }}
	return f.make(of).Interface().(I)
}

// fullSamples returns the stored form of one full value of each command, record and transition.
func fullSamples(t *testing.T) map[string][]byte {
	stored := map[string][]byte{}
	for _, kind := range commands {
		entry := Entry{Time: noon, Call: state.Call{Node: "id", Number: 9, Floor: 7}, Command: full[state.Command](t, kind)}
		var m pb.Entry
		if err := proto.Unmarshal(must(EncodeEntry(entry)), &m); err != nil {
			t.Fatal(err)
		}
		stored["command/"+typeName(kind)] = pinned(&m)
	}
	for _, kind := range records {
		var out bytes.Buffer
		if err := WriteRecords(&out, slices.Values([]state.Record{full[state.Record](t, kind)})); err != nil {
			t.Fatal(err)
		}
		stored["record/"+typeName(kind)] = out.Bytes()
	}
	form := FormOf[claim.Transition](new(pb.Transition).ProtoReflect().Descriptor())
	for _, kind := range transitions {
		stored["transition/"+typeName(kind)] = pinned(must(form.Pack(full[claim.Transition](t, kind))))
	}
	return stored
}

func TestTheStoredFormOfEachCommandRecordAndTransitionStaysAsItIs(t *testing.T) {
	stored := fullSamples(t)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		got = append(got, fmt.Sprintln(name, hex.EncodeToString(stored[name])))
	}
	if *update {
		if err := os.WriteFile(goldenFile, []byte(strings.Join(got, "")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want := slices.Collect(strings.Lines(string(must(os.ReadFile(goldenFile)))))
	for _, line := range slices.Concat(got, want) {
		if slices.Contains(got, line) != slices.Contains(want, line) {
			t.Errorf("differs: %s", line)
		}
	}
	if t.Failed() {
		t.Log("Logs, snapshots and stores hold these bytes. If older ones stay readable, rerun with -update.")
	}
}

func TestTheStoredFormOfAnAddedFieldStaysAsItIs(t *testing.T) {
	form := FormOf[config.Data](new(pb.Config_Data).ProtoReflect().Descriptor())
	if got := string(pinned(must(form.Pack(config.Data{Trailing: []string{"~/a"}})))); got != "\x22\x03~/a" {
		t.Errorf("trailing is stored as %q", got)
	}
	for standby, want := range map[config.Standby]string{config.StandbyAlways: "\x2a\x06always", config.StandbyNever: "\x2a\x05never"} {
		if got := string(pinned(must(form.Pack(config.Data{Standby: standby})))); got != want {
			t.Errorf("standby %s is stored as %q", standby, got)
		}
	}
}
