package codec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

var (
	entryMessage  = new(pb.Entry).ProtoReflect().Descriptor()
	recordMessage = new(pb.Record).ProtoReflect().Descriptor()
)

// releasedWithout imagines a release that lacks one of today's fields.
func releasedWithout(message string, number protoreflect.FieldNumber) schema {
	older := parseSchema(releasedText)
	delete(older[message], number)
	return older
}

// clusterWith returns a state in which n2 announces old, and every other member announces current.
func clusterWith(current, old []uint32) *state.State {
	s := new(state.State)
	apply := func(cmd state.Command) { s, _, _ = s.Apply(s.Meta().Index+1, noon, cmd) }
	for _, cmd := range opening() {
		apply(cmd)
	}
	for _, node := range slices.Collect(s.Nodes()) {
		profile := state.Profile{Version: "2.0", Understands: current}
		if node.Name == "n2" {
			profile = state.Profile{Version: "1.0", Understands: old}
		}
		apply(state.Announce{By: node.Holder(), Profile: profile})
	}
	return s
}

func TestAnEntryIsRefusedOnlyIfItSetsAFieldThatAMemberLacks(t *testing.T) {
	renewals := []state.Renewal{{Awake: 1}, {Awake: 2, Full: true}}
	for _, c := range []struct {
		message    string
		number     protoreflect.FieldNumber
		name       string
		set, unset Entry
	}{
		{"RemoveRegion", 2, "remove_region.abandon", Entry{Command: state.RemoveRegion{Abandon: true}}, Entry{Command: state.RemoveRegion{Name: "east"}}},
		{"Renewal", 4, "renew.renewals.full", Entry{Command: state.Renew{Renewals: renewals}}, Entry{Command: state.Renew{Renewals: renewals[:1]}}},
		{"Config", 14, "deploy.build.config.env", Entry{Command: deploy("d", "app", 1, ref{})}, Entry{Command: state.Deploy{ID: "d"}}},
		{"Deploy", 3, "deploy.first", Entry{Command: deploy("d", "app", 1, ref{Name: "a.test"})}, Entry{Command: deploy("d", "app", 1, ref{})}},
		{"Call", 3, "call.floor", Entry{Call: state.Call{Floor: 1}, Command: state.Renew{}}, Entry{Call: state.Call{Number: 1}, Command: state.Renew{}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			added := releasedWithout(c.message, c.number).addedTo(entryMessage)
			current := capabilities(added)
			mixed, upgraded := clusterWith(current, Capabilities()), clusterWith(current, current)
			err := checkReadable(mixed, c.set, added)
			for _, part := range []string{"node n2 runs Torpor 1.0", "the field " + c.name + ";"} {
				if fault.CodeOf(err) != fault.Conflict || !strings.Contains(err.Error(), part) {
					t.Errorf("with an old member: got %v, want a conflict with %q", err, part)
				}
			}
			if err := checkReadable(mixed, c.unset, added); err != nil {
				t.Errorf("without the field: %v", err)
			}
			if err := checkReadable(upgraded, c.set, added); err != nil {
				t.Errorf("without an old member: %v", err)
			}
		})
	}
}

func TestEveryReleasedKindIsAnnouncedAndNoTwoNumbersAreEqual(t *testing.T) {
	announced := Capabilities()
	for number, kind := range released["Command"] {
		if !slices.Contains(announced, uint32(number)) {
			t.Errorf("%s is not announced, so a released cluster would refuse this node; mark %d as reserved", kind.name, number)
		}
	}
	if len(slices.Compact(slices.Clone(announced))) != len(announced) {
		t.Errorf("two of %v are equal; give the newest field another number", announced)
	}
}

func TestTheNumberOfAnAddedFieldIsTheSameInEveryVersion(t *testing.T) {
	added := releasedWithout("RemoveRegion", 2).addedTo(entryMessage)
	// This is the FNV-1a hash of the path 4, 13, 2, with the top bit set.
	if want := uint32(3830018340); !slices.Contains(capabilities(added), want) {
		t.Errorf("%d is not among the numbers of %v", want, added)
	}
}

// differences lists the schema's fields that message has lost, or has under another number or type.
func (s schema) differences(message protoreflect.MessageDescriptor, nameInSchema string) (found []string) {
	for _, number := range slices.Sorted(maps.Keys(s[nameInSchema])) {
		old, field := s[nameInSchema][number], message.Fields().ByNumber(number)
		label := fmt.Sprintf("%s.%s = %d", nameInSchema, old.name, number)
		namesake := message.Fields().ByName(protoreflect.Name(old.name))
		switch {
		case namesake != nil && namesake.Number() != number:
			found = append(found, fmt.Sprint(label, " now has the number ", namesake.Number()))
		case field == nil && message.ReservedRanges().Has(number):
		case field == nil:
			found = append(found, label+" is gone")
		case typeOf(field, old.message()) != old.typeName:
			found = append(found, label+" is no longer of the type "+old.typeName)
		case field.Message() != nil && s[old.message()] == nil && !field.IsMap():
			found = append(found, label+" has become a message")
		case field.Message() != nil:
			found = append(found, s.differences(field.Message(), old.message())...)
		}
	}
	return found
}

// typeOf spells a field's type as a schema does. A message may have been renamed, so the caller names it.
func typeOf(field protoreflect.FieldDescriptor, messageName string) string {
	name := field.Kind().String()
	switch {
	case field.IsMap():
		return fmt.Sprintf("map[%s]%s", field.MapKey().Kind(), field.MapValue().Kind())
	case field.Message() != nil:
		name = messageName
	}
	if field.IsList() {
		return "[]" + name
	}
	return name
}

func TestEveryReleasedFieldKeepsItsNumberAndItsType(t *testing.T) {
	for _, difference := range slices.Concat(released.differences(entryMessage, "Entry"), released.differences(recordMessage, "Record")) {
		t.Error(difference)
	}
}

func TestAChangeToAReleasedFieldIsNoticed(t *testing.T) {
	for want, position := range map[string]string{
		"now has the number 1":              "Position 2:epoch:uint64",
		"no longer of the type string":      "Position 1:epoch:string",
		"no longer of the type []uint64":    "Position 1:epoch:[]uint64",
		"Position.other = 900 is gone":      "Position 900:other:uint64",
		"Saved.at = 2 has become a message": "Saved 2:at:bytes",
	} {
		found := parseSchema(releasedText+position).differences(entryMessage, "Entry")
		if !strings.Contains(strings.Join(found, "\n"), want) {
			t.Errorf("for %q: got %q, want %q", position, found, want)
		}
	}
}

// mixedCluster applies only the commands that a release can read, as a cluster with an old member does.
type mixedCluster struct {
	state                *state.State
	inEntries, inRecords []fieldPath
}

func newMixedCluster(release schema) *mixedCluster {
	return &mixedCluster{state: new(state.State), inEntries: release.addedTo(entryMessage), inRecords: release.addedTo(recordMessage)}
}

// apply returns a field that the snapshot has afterwards and the release lacks, or nil.
func (c *mixedCluster) apply(cmd state.Command) fieldPath {
	index := c.state.Meta().Index + 1
	entry := Entry{Time: noon, Call: state.Call{Node: "proposer", Number: index, Floor: index}, Command: cmd}
	packed := must(entryForm.Pack(entry)).ProtoReflect()
	if slices.ContainsFunc(c.inEntries, func(field fieldPath) bool { return field.setIn(packed) }) {
		return nil
	}
	c.state, _, _ = c.state.ApplyOnce(index, entry.Time, entry.Call, cmd)
	for record := range c.state.Records() {
		stored := must(recordForm.Pack(record)).ProtoReflect()
		for _, field := range c.inRecords {
			if field.setIn(stored) {
				return field
			}
		}
	}
	return nil
}

func TestCommandsThatTheReleaseCanReadLeaveASnapshotThatItCanRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newMixedCluster(released)
		apply := func(cmd state.Command) {
			if field := c.apply(cmd); field != nil {
				t.Fatalf("%T sets %s in a snapshot, which would stop an older node; see the rules in added.go", cmd, field)
			}
		}
		for _, cmd := range opening() {
			apply(cmd)
		}
		for i := range 100 {
			d := dice{t: t, s: c.state, fresh: fmt.Sprint("id", i)}
			apply(evenly(d, evenly(d, [][]draw{steps, draws, rolloutDraws, upkeepDraws}))(d))
		}
	})
}

func TestAFieldThatAnOldCommandPutsInASnapshotIsNoticed(t *testing.T) {
	c := newMixedCluster(releasedWithout("Meta", 2))
	if field := c.apply(state.Found{ClusterID: "cluster"}); field.String() != "meta.cluster_id" {
		t.Errorf("got %q", field)
	}
}
