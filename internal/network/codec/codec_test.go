package codec

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

var noon = time.Unix(1_700_000_000, 5).UTC()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sameNames(t *testing.T, what string, got, want []string) {
	t.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

var (
	commands    = unions[reflect.TypeFor[state.Command]()]
	records     = unions[reflect.TypeFor[state.Record]()]
	transitions = unions[reflect.TypeFor[claim.Transition]()]
)

// The pairing of each list with its message is checked as the package starts.
func TestEveryCommandRecordAndTransitionIsRegisteredOnce(t *testing.T) {
	check := func(kinds []reflect.Type, pkg, method string) {
		var names []string
		for _, kind := range kinds {
			names = append(names, typeName(kind))
		}
		sameNames(t, "registered types", names, typesWithMethod(t, pkg, method))
	}
	check(commands, "state", "apply")
	check(records, "state", "restore")
	check(transitions, "claim", "Kind")
	if kinds := slices.Compact(slices.Sorted(maps.Values(commandNumbers))); len(kinds) != len(commands) || kinds[0] == 0 {
		t.Errorf("%d commands have the numbers %v", len(commands), kinds)
	}
}

func TestATypeThatDiffersFromItsMessageCannotBePaired(t *testing.T) {
	fence := new(pb.Fence).ProtoReflect().Descriptor()
	for complaint, pair := range map[string]func(){
		"has 1 fields":        func() { FormOf[struct{ Owner string }](fence) },
		"no field for Holder": func() { FormOf[struct{ Owner, Holder string }](fence) },
		"cannot hold":         func() { FormOf[struct{ Owner, Generation string }](fence) },
	} {
		func() {
			defer func() {
				if reason, _ := recover().(string); !strings.Contains(reason, complaint) {
					t.Errorf("got %q, want %q", reason, complaint)
				}
			}()
			pair()
		}()
	}
}

func throughLog(entry Entry) Entry { return must(DecodeEntry(must(EncodeEntry(entry)))) }

func TestEveryFieldOfEveryCommandSurvivesTheLog(t *testing.T) {
	for _, kind := range commands {
		for _, cmd := range append(samples[state.Command](t, kind), reflect.Zero(kind).Interface().(state.Command)) {
			want := Entry{Format: format, Time: noon, Call: state.Call{Node: "id", Number: 9, Floor: 7}, Command: cmd}
			if got := throughLog(want); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s:\n got %+v\nwant %+v", kind, got, want)
			}
		}
	}
}

func TestEveryFieldOfEveryRecordSurvivesASnapshot(t *testing.T) {
	for _, kind := range records {
		for _, record := range samples[state.Record](t, kind) {
			s := must(state.Restore(func(yield func(state.Record, error) bool) { yield(record, nil) }))
			got := slices.Collect(must(ReadSnapshot(bytes.NewReader(snapshotOf(s)))).Records())
			if last := got[len(got)-1]; !reflect.DeepEqual(last, record) {
				t.Fatalf("%s:\n got %s\nwant %s", kind, show(last), show(record))
			}
		}
	}
}

func TestAnAppsOutputIsStoredEvenIfItIsNotText(t *testing.T) {
	cmd := state.FailTrial{Message: "last output: \xff\xfe"}
	if got := throughLog(Entry{Command: cmd}).Command; got != state.Command(cmd) {
		t.Fatalf("got %+v", got)
	}
}

func TestOtherStringsThatAreNotTextAreRefusedAsInvalid(t *testing.T) {
	for _, cmd := range []state.Command{
		state.AddAccount{Name: "\xff"}, state.SetEnv{Unset: []string{"\xff"}},
		state.Deploy{Build: state.Build{Config: config.Config{Env: map[string]string{"A": "\xff"}}}},
	} {
		if _, err := EncodeEntry(Entry{Command: cmd}); fault.CodeOf(err) != fault.Invalid {
			t.Errorf("%T gave %v", cmd, err)
		}
	}
}

func TestAnExpiryCenturiesAwayStaysInTheFuture(t *testing.T) {
	cmd := state.Reserve{Remains: state.Remains{Until: noon.AddDate(280, 0, 0)}}
	if got := throughLog(Entry{Command: cmd}).Command.(state.Reserve).Remains.Until; got.Year() < 2262 {
		t.Errorf("got %s", got)
	}
}

// later adds to m a field that this version does not know.
func later[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	return m
}

func refusedAsNewer(t *testing.T, err error, naming string) {
	t.Helper()
	if !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), naming) {
		t.Errorf("got %v, want a refusal that names %q", err, naming)
	}
}

func TestAnEntryOfANewerVersionIsRefusedByName(t *testing.T) {
	found := &pb.Command{Kind: &pb.Command_Found{Found: &pb.Found{}}}
	adopt := &pb.Adopt{Host: &pb.Claim{Transition: later(&pb.Transition{})}}
	for naming, entry := range map[string]*pb.Entry{
		"log format 200":          {Format: 200, Command: found},
		"field 999 of Entry":      later(&pb.Entry{Format: format, Command: found}),
		"no command":              {Format: format},
		"kind of Command":         {Format: format, Command: &pb.Command{}},
		"field 999 of Command":    {Format: format, Command: later(&pb.Command{})},
		"field 999 of Transition": {Format: format, Command: &pb.Command{Kind: &pb.Command_Adopt{Adopt: adopt}}},
		"field 999 of Fence":      {Format: format, Command: &pb.Command{Kind: &pb.Command_RaiseFence{RaiseFence: &pb.RaiseFence{Fence: later(&pb.Fence{})}}}},
	} {
		_, err := DecodeEntry(must(proto.Marshal(entry)))
		refusedAsNewer(t, err, naming)
	}
}

func TestASnapshotOfANewerVersionIsRefusedByName(t *testing.T) {
	header := &pb.SnapshotHeader{Format: format}
	cfg := &pb.Config{Env: map[string]string{"A": "b"}, Schedules: []*pb.Config_Schedule{later(&pb.Config_Schedule{})}}
	for naming, parts := range map[string][]proto.Message{
		"snapshot format 200":     {&pb.SnapshotHeader{Format: 200}},
		"field 999 of Record":     {header, later(&pb.Record{})},
		"field 999 of Transition": {header, &pb.Record{Kind: &pb.Record_Host{Host: &pb.Claim{Transition: later(&pb.Transition{})}}}},
		"kind of Transition":      {header, &pb.Record{Kind: &pb.Record_Host{Host: &pb.Claim{Transition: &pb.Transition{}}}}},
		"kind of Record":          {header, &pb.Record{}},
		"field 999 of Schedule":   {header, &pb.Record{Kind: &pb.Record_Build{Build: &pb.Build{Config: cfg}}}},
	} {
		var data bytes.Buffer
		for _, part := range parts {
			must(protodelim.MarshalTo(&data, part))
		}
		_, err := ReadSnapshot(&data)
		refusedAsNewer(t, err, naming)
	}
}

func TestASnapshotThatIsEmptyOrCutInsideARecordIsRefused(t *testing.T) {
	s, _, _ := new(state.State).Apply(1, noon, state.Found{ClusterID: "cluster"})
	whole := snapshotOf(s)
	for _, length := range []int{0, 1, 4, len(whole) - 1} {
		if got, err := ReadSnapshot(bytes.NewReader(whole[:length])); err == nil || got != nil {
			t.Errorf("%d of %d bytes gave %v, %v", length, len(whole), got, err)
		}
	}
}
