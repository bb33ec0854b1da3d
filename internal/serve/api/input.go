package api

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

// place is the struct tag that says where a field of a route's input comes from.
type place string

const (
	inPath   place = "path"
	inQuery  place = "query"
	inHeader place = "header"
	inBody   place = "body"  // body:"json" on a wire type, or body:"raw" on an io.Reader
	inReply  place = "reply" // an http.Header in which the route sets the named response header
)

// input is one field of a route's input. Parameters are strings, bools or ints, or lists of
// strings, which a query repeats. They may also carry the tags doc, default, min and max. A string with a min
// may be left out, but not given empty.
type input struct {
	place         place
	name          string
	doc, fallback string
	min, max      int
	field         reflect.StructField
}

// inputsOf panics on a malformed tag: the table is fixed, so any test finds it.
func inputsOf(t reflect.Type) []input {
	var inputs []input
	for _, field := range reflect.VisibleFields(t) {
		bound := func(tag string, unset int) int {
			n, err := strconv.Atoi(cmp.Or(field.Tag.Get(tag), strconv.Itoa(unset)))
			if err != nil {
				panic(fmt.Sprintf("api: %s.%s: %v", t, field.Name, err))
			}
			return n
		}
		for _, p := range []place{inPath, inQuery, inHeader, inBody, inReply} {
			if name, ok := field.Tag.Lookup(string(p)); ok {
				inputs = append(inputs, input{
					place: p, name: name, field: field,
					doc: field.Tag.Get("doc"), fallback: field.Tag.Get("default"),
					min: bound("min", 0), max: bound("max", math.MaxInt32),
				})
			}
		}
	}
	return inputs
}

// readQuery checks the query and returns the call's timeout. A misspelt
// parameter is refused, because ignoring one such as if_unused drops a guard.
func (x *exchange) readQuery() (time.Duration, error) {
	query, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return 0, fault.New(fault.Invalid, "the query string is malformed: %w", err)
	}
	x.query = query
	var known []string
	repeatable := map[string]bool{}
	for _, in := range x.route.inputs {
		if in.place == inQuery {
			known = append(known, in.name)
			repeatable[in.name] = in.field.Type.Kind() == reflect.Slice
		}
	}
	if x.route.timeout != 0 {
		known = append(known, "timeout")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		// Probes and scrapers add parameters of their own.
		if !slices.Contains(known, name) && needsToken(x.route.path) {
			return 0, fault.New(fault.Invalid, "unknown query parameter %.80q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(query[name]) > 1 && !repeatable[name] {
			return 0, fault.New(fault.Invalid, "query parameter %.80q is given more than once", name)
		}
	}
	if x.route.timeout == 0 || !query.Has("timeout") {
		return x.route.timeout, nil
	}
	timeout, err := time.ParseDuration(query.Get("timeout"))
	if err != nil || timeout <= 0 {
		return 0, fault.New(fault.Invalid, "timeout must be a duration above zero, such as 30s or 5m, not %.80q", query.Get("timeout"))
	}
	return timeout, nil
}

func (x *exchange) bind(dst reflect.Value) error {
	for _, in := range x.route.inputs {
		field := dst.FieldByIndex(in.field.Index)
		var err error
		switch in.place {
		case inPath:
			err = in.parse(x.r.PathValue(in.name), field)
		case inHeader:
			err = in.parse(x.r.Header.Get(in.name), field)
		case inQuery:
			// An unset shell variable in ?purge=$PURGE must not read as a bare ?purge.
			if field.Kind() == reflect.Bool && slices.Contains(strings.Split(x.r.URL.RawQuery, "&"), in.name+"=") {
				err = fault.New(fault.Invalid, "%s has no value after its \"=\"; it must be true or false", in.name)
			} else if field.Kind() == reflect.Slice {
				field.Set(reflect.ValueOf(x.query[in.name]))
			} else if x.query.Has(in.name) {
				err = in.parse(x.query.Get(in.name), field)
			} else if in.fallback != "" {
				err = in.parse(in.fallback, field)
			}
		case inReply:
			field.Set(reflect.ValueOf(x.w.Header()))
		case inBody:
			if in.name == "raw" {
				field.Set(reflect.ValueOf(x.r.Body))
			} else {
				err = x.readJSON(field.Addr().Interface())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in input) parse(text string, dst reflect.Value) error {
	switch dst.Kind() {
	case reflect.Bool:
		// A bare ?purge means true.
		value, err := strconv.ParseBool(cmp.Or(text, "true"))
		if err != nil {
			return fault.New(fault.Invalid, "%s must be true or false, not %.80q", in.name, text)
		}
		dst.SetBool(value)
	case reflect.Int:
		value, err := strconv.Atoi(text)
		if err != nil || value < in.min || value > in.max {
			return fault.New(fault.Invalid, "%s must be a whole number from %d to %d, not %.80q", in.name, in.min, in.max, text)
		}
		dst.SetInt(int64(value))
	default:
		if len(text) < in.min {
			return fault.New(fault.Invalid, "%s must not be empty; give it a value or leave it out", in.name)
		}
		if len(text) > in.max {
			return fault.New(fault.Invalid, "%s may be at most %d bytes long", in.name, in.max)
		}
		dst.SetString(text)
	}
	return nil
}
