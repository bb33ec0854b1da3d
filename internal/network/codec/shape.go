package codec

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"torpor/internal/core/fault"
)

// shape pairs a Go type with a message. A struct's fields are matched by name,
// and an interface's implementations with the members of the message's oneof.
// Each must have its counterpart, so nothing can be left out of the stored form.
type shape struct {
	// put fills an empty message, and get a zero value.
	put func(reflect.Value, protoreflect.Message) error
	get func(protoreflect.Message, reflect.Value) error
}

// cell converts one value of a field, or one item of a list. blank makes the empty message that it may need.
type cell struct {
	put func(v reflect.Value, blank func() protoreflect.Value) (protoreflect.Value, error)
	get func(protoreflect.Value, reflect.Value) error
}

func sameName(goName string, field protoreflect.FieldDescriptor) bool {
	return strings.EqualFold(goName, strings.ReplaceAll(string(field.Name()), "_", ""))
}

func fieldNamed(message protoreflect.MessageDescriptor, goName string) protoreflect.FieldDescriptor {
	for i := range message.Fields().Len() {
		if field := message.Fields().Get(i); sameName(goName, field) {
			return field
		}
	}
	panic(fmt.Sprintf("%s has no field for %s", message.FullName(), goName))
}

// shapeOf panics at a mismatch. It runs as the program starts, so any test finds one.
func shapeOf(t reflect.Type, message protoreflect.MessageDescriptor) shape {
	switch {
	case t.Kind() == reflect.Interface:
		return unionShape(t, message)
	case t.Kind() == reflect.Pointer:
		target := shapeOf(t.Elem(), message)
		return shape{
			put: func(v reflect.Value, m protoreflect.Message) error { return target.put(v.Elem(), m) },
			get: func(m protoreflect.Message, v reflect.Value) error {
				v.Set(reflect.New(t.Elem()))
				return target.get(m, v.Elem())
			},
		}
	case t.NumField() == 1 && t.Field(0).Anonymous && t.Field(0).Type.Kind() == reflect.Pointer:
		wrapped := shapeOf(t.Field(0).Type, message)
		return shape{
			put: func(v reflect.Value, m protoreflect.Message) error { return wrapped.put(v.Field(0), m) },
			get: func(m protoreflect.Message, v reflect.Value) error { return wrapped.get(m, v.Field(0)) },
		}
	}
	return structShape(t, message)
}

// flatFields lists a struct's fields. Those of an embedded struct with the tag `codec:"inline"` stand in its place.
func flatFields(t reflect.Type) (fields []reflect.StructField) {
	for field := range t.Fields() {
		if field.Tag.Get("codec") != "inline" {
			fields = append(fields, field)
			continue
		}
		for _, inner := range flatFields(field.Type) {
			inner.Index = slices.Concat(field.Index, inner.Index)
			fields = append(fields, inner)
		}
	}
	return fields
}

func structShape(t reflect.Type, message protoreflect.MessageDescriptor) shape {
	members := flatFields(t)
	if len(members) != message.Fields().Len() {
		panic(fmt.Sprintf("%s has %d fields, and %s has %d", t, len(members), message.FullName(), message.Fields().Len()))
	}
	fields, shapes := make([]protoreflect.FieldDescriptor, len(members)), make([]shape, len(members))
	for i, member := range members {
		fields[i] = fieldNamed(message, member.Name)
		shapes[i] = fieldShape(member.Type, fields[i])
	}
	return shape{
		put: func(v reflect.Value, m protoreflect.Message) (err error) {
			for i := 0; i < len(shapes) && err == nil; i++ {
				if field := v.FieldByIndex(members[i].Index); !field.IsZero() {
					err = shapes[i].put(field, m)
				}
			}
			return err
		},
		get: func(m protoreflect.Message, v reflect.Value) (err error) {
			for i := 0; i < len(shapes) && err == nil; i++ {
				if m.Has(fields[i]) {
					err = shapes[i].get(m, v.FieldByIndex(members[i].Index))
				}
			}
			return err
		},
	}
}

func unionShape(t reflect.Type, message protoreflect.MessageDescriptor) shape {
	oneof := message.Oneofs().Get(0)
	if len(unions[t]) != oneof.Fields().Len() {
		panic(fmt.Sprintf("%s has %d kinds, and %s has %d", t, len(unions[t]), message.FullName(), oneof.Fields().Len()))
	}
	byType, byNumber := map[reflect.Type]shape{}, map[protoreflect.FieldNumber]reflect.Type{}
	for _, member := range unions[t] {
		field := fieldNamed(message, typeName(member))
		byType[member], byNumber[field.Number()] = fieldShape(member, field), member
	}
	return shape{
		put: func(v reflect.Value, m protoreflect.Message) error {
			if member, ok := byType[v.Elem().Type()]; ok {
				return member.put(v.Elem(), m)
			}
			return fmt.Errorf("%s has no stored form", v.Elem().Type())
		},
		get: func(m protoreflect.Message, v reflect.Value) error {
			field := m.WhichOneof(oneof)
			if field == nil {
				return fmt.Errorf("unknown kind of %s: %w", message.Name(), ErrNewer)
			}
			member := reflect.New(byNumber[field.Number()]).Elem()
			err := byType[member.Type()].get(m, member)
			v.Set(member)
			return err
		},
	}
}

func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Name()
}

// fieldShape moves a value in and out of one field of a message.
func fieldShape(t reflect.Type, field protoreflect.FieldDescriptor) shape {
	switch {
	case field.IsMap():
		return textMapShape(t, field)
	case field.IsList():
		return listShape(t, field)
	}
	one := cellOf(t, field)
	return shape{
		put: func(v reflect.Value, m protoreflect.Message) error {
			value, err := one.put(v, func() protoreflect.Value { return m.NewField(field) })
			m.Set(field, value)
			return err
		},
		get: func(m protoreflect.Message, v reflect.Value) error { return one.get(m.Get(field), v) },
	}
}

func listShape(t reflect.Type, field protoreflect.FieldDescriptor) shape {
	item := cellOf(t.Elem(), field)
	return shape{
		put: func(v reflect.Value, m protoreflect.Message) error {
			list := m.Mutable(field).List()
			for i := range v.Len() {
				value, err := item.put(v.Index(i), list.NewElement)
				if err != nil {
					return err
				}
				list.Append(value)
			}
			return nil
		},
		get: func(m protoreflect.Message, v reflect.Value) (err error) {
			list := m.Get(field).List()
			v.Set(reflect.MakeSlice(t, list.Len(), list.Len()))
			for i := 0; i < list.Len() && err == nil; i++ {
				err = item.get(list.Get(i), v.Index(i))
			}
			return err
		},
	}
}

func textMapShape(t reflect.Type, field protoreflect.FieldDescriptor) shape {
	if t != reflect.TypeFor[map[string]string]() {
		panic(fmt.Sprintf("%s cannot hold a %s", field.FullName(), t))
	}
	return shape{
		put: func(v reflect.Value, m protoreflect.Message) error {
			entries := m.Mutable(field).Map()
			for key, value := range v.Interface().(map[string]string) {
				if err := allText(field, key, value); err != nil {
					return err
				}
				entries.Set(protoreflect.ValueOfString(key).MapKey(), protoreflect.ValueOfString(value))
			}
			return nil
		},
		get: func(m protoreflect.Message, v reflect.Value) error {
			entries := map[string]string{}
			for key, value := range m.Get(field).Map().Range {
				entries[key.String()] = value.String()
			}
			v.Set(reflect.ValueOf(entries))
			return nil
		},
	}
}

func cellOf(t reflect.Type, field protoreflect.FieldDescriptor) cell {
	if field.Message() != nil {
		inner := shapeOf(t, field.Message())
		return cell{
			put: func(v reflect.Value, blank func() protoreflect.Value) (protoreflect.Value, error) {
				value := blank()
				return value, inner.put(v, value.Message())
			},
			get: func(value protoreflect.Value, v reflect.Value) error { return inner.get(value.Message(), v) },
		}
	}
	if field.Kind() == protoreflect.StringKind && reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return textCell(field)
	}
	put, get := scalar(t, field)
	return cell{
		put: func(v reflect.Value, _ func() protoreflect.Value) (protoreflect.Value, error) {
			if field.Kind() == protoreflect.StringKind {
				return put(v), allText(field, v.String())
			}
			return put(v), nil
		},
		get: func(value protoreflect.Value, v reflect.Value) error { get(value, v); return nil },
	}
}

// textCell stores a value in its text form.
func textCell(field protoreflect.FieldDescriptor) cell {
	return cell{
		put: func(v reflect.Value, _ func() protoreflect.Value) (protoreflect.Value, error) {
			text, err := v.Interface().(encoding.TextMarshaler).MarshalText()
			return protoreflect.ValueOfString(string(text)), cmp.Or(err, allText(field, string(text)))
		},
		get: func(value protoreflect.Value, v reflect.Value) error {
			return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(value.String()))
		},
	}
}

// allText refuses what protobuf would, but only once a call is under way, where it looks like a lost answer.
func allText(field protoreflect.FieldDescriptor, values ...string) error {
	for _, value := range values {
		if !utf8.ValidString(value) {
			return fault.New(fault.Invalid, "the field %s must be UTF-8 text", field.FullName())
		}
	}
	return nil
}

func scalar(t reflect.Type, field protoreflect.FieldDescriptor) (func(reflect.Value) protoreflect.Value, func(protoreflect.Value, reflect.Value)) {
	type stored = protoreflect.Value
	switch kind, as := t.Kind(), field.Kind(); {
	case t == reflect.TypeFor[time.Time]() && as == protoreflect.Int64Kind:
		// Sub stops at the year 2262, where UnixNano would wrap around into the past.
		return func(v reflect.Value) stored {
				return protoreflect.ValueOfInt64(int64(v.Interface().(time.Time).Sub(time.Unix(0, 0))))
			},
			func(s stored, v reflect.Value) { v.Set(reflect.ValueOf(time.Unix(0, s.Int()).UTC())) }
	case kind == reflect.String && as == protoreflect.StringKind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfString(v.String()) },
			func(s stored, v reflect.Value) { v.SetString(s.String()) }
	case kind == reflect.String && as == protoreflect.BytesKind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfBytes([]byte(v.String())) },
			func(s stored, v reflect.Value) { v.SetString(string(s.Bytes())) }
	case t == reflect.TypeFor[[]byte]() && as == protoreflect.BytesKind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfBytes(v.Bytes()) },
			func(s stored, v reflect.Value) { v.SetBytes(s.Bytes()) }
	case kind == reflect.Bool && as == protoreflect.BoolKind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfBool(v.Bool()) },
			func(s stored, v reflect.Value) { v.SetBool(s.Bool()) }
	case (kind == reflect.Int || kind == reflect.Int64) && as == protoreflect.Int64Kind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfInt64(v.Int()) },
			func(s stored, v reflect.Value) { v.SetInt(s.Int()) }
	case kind == reflect.Uint64 && as == protoreflect.Uint64Kind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfUint64(v.Uint()) },
			func(s stored, v reflect.Value) { v.SetUint(s.Uint()) }
	case kind == reflect.Uint32 && as == protoreflect.Uint32Kind:
		return func(v reflect.Value) stored { return protoreflect.ValueOfUint32(uint32(v.Uint())) },
			func(s stored, v reflect.Value) { v.SetUint(s.Uint()) }
	}
	panic(fmt.Sprintf("%s cannot hold a %s", field.FullName(), t))
}
