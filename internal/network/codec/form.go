package codec

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Form turns values of T into one kind of message, and back.
type Form[T any] struct {
	kind  protoreflect.MessageType
	shape shape
}

// FormOf pairs T with a message of the package messages. It panics unless their fields match.
func FormOf[T any](message protoreflect.MessageDescriptor) Form[T] {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(message.FullName())
	if err != nil {
		panic(err)
	}
	return Form[T]{kind: kind, shape: shapeOf(reflect.TypeFor[T](), message)}
}

// Blank returns an empty message to read into.
func (f Form[T]) Blank() proto.Message { return f.kind.New().Interface() }

// Pack returns the message for a value.
func (f Form[T]) Pack(value T) (proto.Message, error) {
	m := f.kind.New()
	return m.Interface(), f.shape.put(reflect.ValueOf(&value).Elem(), m)
}

// Unpack is the reverse of Pack. It skips unknown fields; see understood.
func (f Form[T]) Unpack(m proto.Message) (value T, err error) {
	err = f.shape.get(m.ProtoReflect(), reflect.ValueOf(&value).Elem())
	return value, err
}
