package api

import (
	"fmt"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"torpor/internal/serve/wire"
)

// object is a JSON object of the OpenAPI document, which is only ever written.
type object = map[string]any

type document object

// describe generates the OpenAPI document from the routes that are served.
func describe(routes []endpoint) document {
	types := schemas{}
	paths := map[string]object{}
	for _, rt := range routes {
		if paths[rt.path] == nil {
			paths[rt.path] = object{}
		}
		paths[rt.path][strings.ToLower(rt.method)] = types.operation(rt)
	}
	return document{
		"openapi":  "3.0.3",
		"info":     object{"title": "Torpor", "version": "v1"},
		"paths":    paths,
		"security": []object{{"token": []string{}}},
		"components": object{
			"schemas":         types,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}
}

// schemas collects the named types that the routes mention.
type schemas map[string]object

func content(media string, schema object) object { return object{media: object{"schema": schema}} }

func (s schemas) operation(rt endpoint) object {
	success := object{"description": http.StatusText(rt.status)}
	if rt.result != nil {
		success["content"] = content(rt.media, s.of(rt.result))
	} else if rt.media == mediaTar {
		success["content"] = content(rt.media, object{"type": "string", "format": "binary"})
		success["description"] = "A tar. If the export fails, the connection is cut before the tar's end marker."
	} else if rt.media != "" {
		success["content"] = content(rt.media, object{"type": "string"})
	}
	if rt.csv {
		success["content"] = object{rt.media: object{"schema": s.of(rt.result)}, mediaCSV: object{"schema": object{"type": "string"}}}
		success["description"] = "The report. If it fails after it has begun, the connection is cut."
	}
	if rt.media == mediaLines {
		success["description"] = "One value a line. A stream that fails ends with a line that is an ErrorBody."
	}
	op := object{"operationId": rt.id, "summary": rt.summary, "responses": object{
		strconv.Itoa(rt.status): success,
		"default": object{
			"description": "A failure, with a stable code",
			"content":     content(mediaJSON, s.of(reflect.TypeFor[wire.ErrorBody]())),
		},
	}}
	if needsToken(rt.path) {
		op["description"] = "Needs a token that may " + string(rt.action) + "."
		op["x-torpor-action"], op["x-torpor-roles"] = rt.action, rolesThatMay(rt.action)
	} else {
		op["security"] = []object{}
	}
	parameters, headers := []object{}, object{}
	for _, in := range rt.inputs {
		switch {
		case in.place == inReply:
			headers[in.name] = object{"description": in.doc, "required": true, "schema": object{"type": "string"}}
			success["headers"] = headers
		case in.place == inBody && in.name == "raw":
			op["requestBody"] = object{"required": true, "description": in.doc, "content": content(mediaBinary, object{"type": "string", "format": "binary"})}
		case in.place == inBody:
			op["requestBody"] = object{"required": true, "content": content(mediaJSON, s.of(in.field.Type))}
		default:
			parameters = append(parameters, s.parameter(in))
		}
	}
	if rt.timeout != 0 {
		schema := object{"type": "string"}
		if rt.timeout != untilDone {
			schema["default"] = rt.timeout.String()
		}
		parameters = append(parameters, object{
			"name": "timeout", "in": inQuery, "description": "How long to wait for the result, such as 30s",
			"schema": schema,
		})
	}
	op["parameters"] = parameters
	return op
}

func (s schemas) parameter(in input) object {
	schema := s.of(in.field.Type)
	if in.field.Type.Kind() == reflect.Int {
		schema["minimum"], schema["maximum"] = in.min, in.max
	} else if in.max != math.MaxInt32 {
		schema["maxLength"] = in.max
	}
	if in.field.Type.Kind() == reflect.String && in.min > 0 {
		schema["minLength"] = in.min
	}
	if in.fallback != "" {
		value := reflect.New(in.field.Type).Elem()
		if err := in.parse(in.fallback, value); err != nil {
			panic(fmt.Sprintf("api: bad default: %v", err))
		}
		schema["default"] = value.Interface()
	}
	return object{"name": in.name, "in": in.place, "required": in.place == inPath, "description": in.doc, "schema": schema}
}

// of panics on a type that it cannot describe, so that no route goes undocumented.
func (s schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "format": "byte"}
	case reflect.TypeFor[wire.Setting[string]](), reflect.TypeFor[*string]():
		return object{"type": "string", "nullable": true}
	case reflect.TypeFor[wire.Setting[float64]]():
		return object{"type": "number", "nullable": true}
	case reflect.TypeFor[wire.Setting[int]]():
		return object{"type": "integer", "nullable": true}
	case reflect.TypeFor[document]():
		return object{"type": "object"}
	}
	switch t.Kind() {
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Uint32, reflect.Uint64:
		return object{"type": "integer", "minimum": 0}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "nullable": true, "additionalProperties": s.of(t.Elem())}
	case reflect.Struct:
		s.define(t)
		return object{"$ref": "#/components/schemas/" + t.Name()}
	default:
		panic(fmt.Sprintf("api: no schema for %s", t))
	}
}

func (s schemas) define(t reflect.Type) {
	if s[t.Name()] != nil {
		return
	}
	properties := object{}
	schema := object{"type": "object", "properties": properties}
	s[t.Name()] = schema
	var required []string
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || field.Anonymous || name == "-" {
			continue
		}
		if name == "" {
			panic(fmt.Sprintf("api: %s.%s has no JSON name", t, field.Name))
		}
		properties[name] = s.of(field.Type)
		if !strings.Contains(options, "omit") {
			required = append(required, name)
			if field.Type.Kind() == reflect.Pointer {
				// OpenAPI 3.0 ignores whatever stands beside a $ref.
				properties[name] = object{"nullable": true, "allOf": []object{s.of(field.Type)}}
			}
		}
	}
	if len(required) > 0 {
		schema["required"] = required
	}
}
