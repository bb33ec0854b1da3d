package codec

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/rollout"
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

func oneofMembers(holder proto.Message) []string {
	var names []string
	fields := holder.ProtoReflect().Descriptor().Oneofs().Get(0).Fields()
	for i := range fields.Len() {
		names = append(names, string(fields.Get(i).Message().FullName()))
	}
	return names
}

func checkRegistered[I any](t *testing.T, kinds []kind[I], holder proto.Message, method string) {
	t.Helper()
	var cores, messages []string
	for _, k := range kinds {
		_, name, _ := strings.Cut(k.core.String(), ".")
		cores, messages = append(cores, name), append(messages, string(k.message))
	}
	sameNames(t, "registered types", cores, typesWithMethod(t, "state", method))
	sameNames(t, "registered messages", messages, oneofMembers(holder))
}

func TestEveryCommandIsRegisteredOnce(t *testing.T) {
	checkRegistered(t, commands, &pb.Entry{}, "apply")
}

func TestEveryRecordIsRegisteredOnce(t *testing.T) {
	checkRegistered(t, records, &pb.Record{}, "restore")
}

func TestEveryTransitionHasASampleAndAMessage(t *testing.T) {
	var cores, messages []string
	for _, transition := range transitions {
		cores = append(cores, reflect.TypeOf(transition).Name())
		m := transitionTo(transition).ProtoReflect()
		if member := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); member != nil {
			messages = append(messages, string(member.Message().FullName()))
		}
	}
	sameNames(t, "sampled transitions", cores, typesWithMethod(t, "claim", "Kind"))
	sameNames(t, "stored transitions", messages, oneofMembers(&pb.Transition{}))
}

func TestEveryFieldOfEveryCommandSurvivesTheLog(t *testing.T) {
	for _, k := range commands {
		for _, cmd := range append(samples[state.Command](t, k.core), reflect.Zero(k.core).Interface().(state.Command)) {
			got, at, err := DecodeEntry(must(EncodeEntry(cmd, noon)))
			if err != nil || !reflect.DeepEqual(got, cmd) || !at.Equal(noon) {
				t.Fatalf("%s at %s: %v\n got %+v\nwant %+v", k.core, at, err, got, cmd)
			}
		}
	}
}

func TestEveryFieldOfEveryRecordSurvivesASnapshot(t *testing.T) {
	for _, k := range records {
		for _, record := range samples[state.Record](t, k.core) {
			s := must(state.Restore(func(yield func(state.Record, error) bool) { yield(record, nil) }))
			got := slices.Collect(must(ReadSnapshot(bytes.NewReader(snapshotOf(s)))).Records())
			if last := got[len(got)-1]; !reflect.DeepEqual(last, record) {
				t.Fatalf("%s:\n got %s\nwant %s", k.core, show(last), show(record))
			}
		}
	}
}

func TestAnAppsOutputIsStoredEvenIfItIsNotText(t *testing.T) {
	cmd := state.EndSwap{Result: rollout.Result{Message: "last output: \xff\xfe"}}
	if got, _, err := DecodeEntry(must(EncodeEntry(cmd, noon))); err != nil || got != state.Command(cmd) {
		t.Fatalf("got %+v, %v", got, err)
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
	for naming, entry := range map[string]*pb.Entry{
		"log format 200":     {Format: 200, Command: &pb.Entry_Found{Found: &pb.Found{}}},
		"field 999 of Entry": later(&pb.Entry{Format: format}),
		"kind of Entry":      {Format: format},
		"field 999 of Fence": {Format: format, Command: &pb.Entry_RaiseFence{RaiseFence: &pb.RaiseFence{Fence: later(&pb.Fence{})}}},
	} {
		_, _, err := DecodeEntry(must(proto.Marshal(entry)))
		refusedAsNewer(t, err, naming)
	}
}

func TestASnapshotOfANewerVersionIsRefusedByName(t *testing.T) {
	header := &pb.SnapshotHeader{Format: format}
	config := &pb.Config{Env: map[string]string{"A": "b"}, Schedules: []*pb.Config_Schedule{later(&pb.Config_Schedule{})}}
	for naming, parts := range map[string][]proto.Message{
		"snapshot format 200":     {&pb.SnapshotHeader{Format: 200}},
		"field 999 of Record":     {header, later(&pb.Record{})},
		"field 999 of Transition": {header, &pb.Record{Kind: &pb.Record_Claim{Claim: &pb.Claim{Transition: later(&pb.Transition{Id: "t"})}}}},
		"field 999 of Schedule":   {header, &pb.Record{Kind: &pb.Record_Build{Build: &pb.Build{Config: config}}}},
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
