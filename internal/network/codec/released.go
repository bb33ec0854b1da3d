package codec

import (
	_ "embed"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

//go:embed released.txt
var releasedText string

// released has the fields that every node knows, however old it is.
var released = parseSchema(releasedText)

// schema lists the fields of each message, by the message's name and the field's number.
type schema map[string]map[protoreflect.FieldNumber]schemaField

type schemaField struct {
	name string
	// typeName is a scalar's or a message's name, after "[]" for a list.
	typeName string
}

// message returns the key in the schema of the field's type. For a scalar, the schema has no such key.
func (f schemaField) message() string { return strings.TrimPrefix(f.typeName, "[]") }

// parseSchema panics at a malformed field. It runs as the program starts, so any test finds one.
func parseSchema(text string) schema {
	parsed := schema{}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		words := strings.Fields(line)
		fields := map[protoreflect.FieldNumber]schemaField{}
		for _, word := range words[1:] {
			var number protoreflect.FieldNumber
			var field schemaField
			_, err := fmt.Sscan(strings.ReplaceAll(word, ":", " "), &number, &field.name, &field.typeName)
			if err != nil {
				panic(fmt.Sprintf("the field %q of %s: %v", word, words[0], err))
			}
			fields[number] = field
		}
		parsed[words[0]] = fields
	}
	return parsed
}
