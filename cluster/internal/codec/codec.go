// Package codec turns the core's commands and records into the bytes of the
// Raft log and its snapshots, and back. Generated types go no further.
package codec

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"torpor/internal/core/state"
	pb "torpor/messages"
)

// format is the version of log entries and snapshots that this program writes.
const format = 1

// maxRecord bounds one record of a snapshot, so that damage cannot ask for all memory.
const maxRecord = 64 << 20

// ErrNewer marks data that a later version of Torpor wrote.
var ErrNewer = errors.New("written by a newer version of Torpor; upgrade this node")

// kind pairs one implementation of the interface I with one message.
type kind[I any] struct {
	core    reflect.Type
	message protoreflect.FullName
	encode  func(I) proto.Message
	decode  func(proto.Message) I
}

func pair[I, C any, M proto.Message](encode func(C) M, decode func(M) C) kind[I] {
	var none M
	return kind[I]{
		core:    reflect.TypeFor[C](),
		message: none.ProtoReflect().Descriptor().FullName(),
		encode:  func(value I) proto.Message { return encode(any(value).(C)) },
		decode:  func(m proto.Message) I { return any(decode(m.(M))).(I) },
	}
}

// pack sets the member of holder's only oneof that stands for value.
func pack[I any](kinds []kind[I], value I, holder proto.Message) error {
	message := holder.ProtoReflect()
	fields := message.Descriptor().Oneofs().Get(0).Fields()
	for _, k := range kinds {
		if k.core != reflect.TypeOf(value) {
			continue
		}
		for i := range fields.Len() {
			if field := fields.Get(i); field.Message().FullName() == k.message {
				message.Set(field, protoreflect.ValueOfMessage(k.encode(value).ProtoReflect()))
				return nil
			}
		}
	}
	return fmt.Errorf("%T has no stored form", value)
}

func unpack[I any](kinds []kind[I], holder proto.Message) (I, error) {
	var none I
	message := holder.ProtoReflect()
	if err := understood(message); err != nil {
		return none, err
	}
	if field := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); field != nil {
		for _, k := range kinds {
			if k.message == field.Message().FullName() {
				return k.decode(message.Get(field).Message().Interface()), nil
			}
		}
	}
	return none, fmt.Errorf("unknown kind of %s: %w", message.Descriptor().Name(), ErrNewer)
}

// understood refuses a message with an unknown field at any depth. To drop one,
// such as a new kind of transition, would set this replica apart from the rest.
func understood(m protoreflect.Message) (err error) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return fmt.Errorf("unknown field %d of %s: %w", number, m.Descriptor().Name(), ErrNewer)
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
				err = understood(entry.Message())
				return err == nil
			})
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = understood(value.List().Get(i).Message())
			}
		default:
			err = understood(value.Message())
		}
		return err == nil
	})
	return err
}

// EncodeEntry returns the log entry for a command proposed at the given time.
func EncodeEntry(cmd state.Command, at time.Time) ([]byte, error) {
	entry := &pb.Entry{Format: format, Time: timeTo(at)}
	if err := pack(commands, cmd, entry); err != nil {
		return nil, err
	}
	return proto.Marshal(entry)
}

// DecodeEntry is the reverse of EncodeEntry.
func DecodeEntry(data []byte) (state.Command, time.Time, error) {
	var entry pb.Entry
	if err := proto.Unmarshal(data, &entry); err != nil {
		return nil, time.Time{}, err
	}
	if entry.Format > format {
		return nil, time.Time{}, fmt.Errorf("log format %d: %w", entry.Format, ErrNewer)
	}
	cmd, err := unpack(commands, &entry)
	return cmd, timeFrom(entry.Time), err
}

// WriteSnapshot writes all of s. Equal states give equal bytes.
func WriteSnapshot(w io.Writer, s *state.State) error {
	out := bufio.NewWriter(w)
	options := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}
	if _, err := options.MarshalTo(out, &pb.SnapshotHeader{Format: format}); err != nil {
		return err
	}
	for record := range s.Records() {
		var m pb.Record
		if err := pack(records, record, &m); err != nil {
			return err
		}
		if _, err := options.MarshalTo(out, &m); err != nil {
			return err
		}
	}
	return out.Flush()
}

// ReadSnapshot is the reverse of WriteSnapshot.
func ReadSnapshot(r io.Reader) (*state.State, error) {
	in := bufio.NewReader(r)
	options := protodelim.UnmarshalOptions{MaxSize: maxRecord}
	var header pb.SnapshotHeader
	if err := options.UnmarshalFrom(in, &header); err != nil {
		return nil, fmt.Errorf("snapshot header: %w", err)
	}
	if header.Format > format {
		return nil, fmt.Errorf("snapshot format %d: %w", header.Format, ErrNewer)
	}
	return state.Restore(func(yield func(state.Record, error) bool) {
		for {
			var m pb.Record
			switch err := options.UnmarshalFrom(in, &m); {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(nil, err)
				return
			case !yield(unpack(records, &m)):
				return
			}
		}
	})
}

func timeTo(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func timeFrom(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}

func mapped[A, B any](in []A, convert func(A) B) []B {
	var out []B
	for _, a := range in {
		out = append(out, convert(a))
	}
	return out
}
