package codec

// A node stops at a log entry or a snapshot with a field that it does not know.
// So each node announces a number for every field that was added to the log
// since the release, and a command that sets such a field is refused until all
// members have announced it. Adding a field takes no bookkeeping, but it has rules:
//
//   - A field's zero value means what the command meant without the field. A zero
//     is not stored, so older nodes go on reading the command.
//   - A cluster must be able to do without a command that sets the field, since one
//     such item refuses a whole batch. In what keeps nodes and hosts running, such as
//     Announce, Renew and NoteSaved, leave the field zero until CheckReadable accepts it.
//   - Snapshots and the store's catalog are not checked, and older nodes read both.
//     A new field or kind of record stays zero until a command sets a new field, or
//     is of a new kind. Never derive one from a command that older nodes also apply.
//   - A new value of an old field, such as another phase, is not noticed here. It must
//     come with a new field or a new kind of command.
//   - Another effect of an old command waits until all members announce a number for it,
//     as state.RolloutRules is. That effect may set new fields.
//   - An added field is never removed or renumbered: a cluster refuses a newcomer
//     that lacks a number which all of its members announce.

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"torpor/internal/core/state"
	pb "torpor/messages"
)

// addedBit is set in the number of every added field, which keeps it apart from the kinds of command.
const addedBit = 1 << 31

// addedToEntries lists the fields of a log entry, at any depth, that the release lacks.
var addedToEntries = released.addedTo(new(pb.Entry).ProtoReflect().Descriptor())

// fieldPath leads from a message to a field within it.
type fieldPath []protoreflect.FieldDescriptor

// addedTo lists the fields within root that the schema lacks, each before those within it.
// It follows field numbers, so a field or an inner message may be renamed.
func (s schema) addedTo(root protoreflect.MessageDescriptor) []fieldPath {
	return s.addedBelow(nil, root, string(root.Name()))
}

func (s schema) addedBelow(parent fieldPath, message protoreflect.MessageDescriptor, nameInSchema string) (added []fieldPath) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		path := append(slices.Clip(parent), field)
		old, known := s[nameInSchema][field.Number()]
		if !known {
			added = append(added, path)
		}
		if field.Message() != nil && !field.IsMap() {
			added = append(added, s.addedBelow(path, field.Message(), old.message())...)
		}
	}
	return added
}

// number stands for the field in a node's profile. Every version must compute the same.
func (p fieldPath) number() uint32 {
	var numbers []byte
	for _, field := range p {
		numbers = binary.BigEndian.AppendUint32(numbers, uint32(field.Number()))
	}
	hash := fnv.New32a()
	_, _ = hash.Write(numbers) // it never fails
	return hash.Sum32() | addedBit
}

func (p fieldPath) String() string {
	names := make([]string, len(p))
	for i, field := range p {
		names[i] = string(field.Name())
	}
	return strings.TrimPrefix(strings.Join(names, "."), "command.")
}

// setIn reports whether m has the field, in any item of a list on the way to it.
func (p fieldPath) setIn(m protoreflect.Message) bool {
	field, rest := p[0], p[1:]
	switch {
	case !m.Has(field):
		return false
	case len(rest) == 0:
		return true
	case !field.IsList():
		return rest.setIn(m.Get(field).Message())
	}
	items := m.Get(field).List()
	for i := range items.Len() {
		if rest.setIn(items.Get(i).Message()) {
			return true
		}
	}
	return false
}

// CheckReadable returns nil if every member can read an entry: the kind of its
// command, and each field that it sets. Otherwise the error names a member that cannot.
func CheckReadable(now *state.State, entry Entry) error {
	if allLikeThisNode(now) {
		return nil
	}
	return checkReadable(now, entry, addedToEntries)
}

var ownCapabilities = Capabilities()

// allLikeThisNode spares the usual cluster, which has one version, a search of every entry.
func allLikeThisNode(now *state.State) bool {
	for node := range now.Nodes() {
		if !slices.Equal(node.Profile.Understands, ownCapabilities) {
			return false
		}
	}
	return true
}

func checkReadable(now *state.State, entry Entry, added []fieldPath) error {
	if err := now.Understood(KindOf(entry.Command)); err != nil {
		return err
	}
	m, err := entryForm.Pack(entry)
	if err != nil {
		return err
	}
	for _, field := range added {
		if !field.setIn(m.ProtoReflect()) {
			continue
		}
		if err := now.FieldUnderstood(field.number(), field.String()); err != nil {
			return err
		}
	}
	return nil
}
