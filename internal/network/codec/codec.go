// Package codec turns the core's values into the bytes of the Raft log, its
// snapshots, the store's catalog and calls between nodes, and back. Generated
// types go no further.
package codec

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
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

// Entry is one command in the log.
type Entry struct {
	Format  uint32
	Time    time.Time
	Call    state.Call
	Command state.Command
}

var (
	entryForm  = FormOf[Entry](new(pb.Entry).ProtoReflect().Descriptor())
	recordForm = FormOf[state.Record](new(pb.Record).ProtoReflect().Descriptor())
)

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

// EncodeEntry returns an entry's bytes, in this program's format.
func EncodeEntry(entry Entry) ([]byte, error) {
	entry.Format = format
	m, err := entryForm.Pack(entry)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(m)
}

// DecodeEntry is the reverse of EncodeEntry.
func DecodeEntry(data []byte) (Entry, error) {
	var m pb.Entry
	if err := proto.Unmarshal(data, &m); err != nil {
		return Entry{}, err
	}
	if m.Format > format {
		return Entry{}, fmt.Errorf("log format %d: %w", m.Format, ErrNewer)
	}
	if err := understood(m.ProtoReflect()); err != nil {
		return Entry{}, err
	}
	if m.Command == nil {
		return Entry{}, fmt.Errorf("an entry with no command: %w", ErrNewer)
	}
	return entryForm.Unpack(&m)
}

// WriteRecords writes a snapshot, or a part of one. Equal records give equal bytes.
// It leaves buffering to out.
func WriteRecords(out io.Writer, records iter.Seq[state.Record]) error {
	options := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}
	if _, err := options.MarshalTo(out, &pb.SnapshotHeader{Format: format}); err != nil {
		return err
	}
	for record := range records {
		m, err := recordForm.Pack(record)
		if err != nil {
			return err
		}
		if _, err := options.MarshalTo(out, m); err != nil {
			return err
		}
	}
	return nil
}

// ReadSnapshot returns the state that the records of WriteRecords make up.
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
			err := options.UnmarshalFrom(in, &m)
			if err == nil {
				err = understood(m.ProtoReflect())
			}
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(nil, err)
				return
			case !yield(recordForm.Unpack(&m)):
				return
			}
		}
	})
}
