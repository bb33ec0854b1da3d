package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

// exchange is one request and its answer.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	route   endpoint
	query   url.Values
	maxBody int64
	started bool // a stream's status has been sent
	relayed bool // the answer is another node's
	// valid ends when the call's token lapses. It is nil if the call does not end with its token.
	valid context.Context
	// afterAnswer, if set, runs once the answer or the failure is written.
	afterAnswer func()
	// body is the JSON object that was read, and record enters the call in the audit trail.
	body   []byte
	record func(context.Context)
}

func (x *exchange) readJSON(dst any) error { return x.decodeJSON(x.r.Body, dst) }

func (x *exchange) decodeJSON(r io.Reader, dst any) error {
	body, err := io.ReadAll(http.MaxBytesReader(x.w, io.NopCloser(r), x.maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fault.New(fault.TooLarge, "the request body is over the limit of %d bytes; the node's --max-api-body raises it", x.maxBody)
	}
	if err != nil {
		return fault.New(fault.Invalid, "read the request body: %w", err)
	}
	body = bytes.TrimSpace([]byte(text.Decode(body)))
	if !bytes.HasPrefix(body, []byte("{")) {
		return fault.New(fault.Invalid, "the request body must be a JSON object, in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(dst)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.New(fault.Invalid, "field %q must be of type %s, not %.80s", mismatch.Field, mismatch.Type.Kind(), mismatch.Value)
	}
	if err != nil {
		return fault.New(fault.Invalid, "the request body is not valid: %s", fault.Excerpt(strings.TrimPrefix(err.Error(), "json: ")))
	}
	if end := decoder.InputOffset(); end < int64(len(body)) {
		// The rest is not quoted, since a stray brace may have left a secret there.
		return fault.New(fault.Invalid, "the request body has trailing data after its JSON object, which ends at byte %d", end)
	}
	x.body, err = json.Marshal(dst)
	return err
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := json.Marshal(withEmptyLists(reflect.ValueOf(value)).Interface())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", mediaJSON)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // it fails only if the caller has gone
	return nil
}

// start sends the status of a stream.
func (x *exchange) start() {
	if !x.started {
		x.started = true
		x.w.Header().Set("Content-Type", x.route.media)
		x.w.WriteHeader(x.route.status)
	}
}

func (x *exchange) flush() error { return http.NewResponseController(x.w).Flush() }

func (x *exchange) writeLine(value any) error { return json.NewEncoder(x.w).Encode(value) }

// withEmptyLists copies v with its nil slices made empty, because the OpenAPI document
// promises arrays and encoding/json would write null.
func withEmptyLists(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Slice:
		list := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			list.Index(i).Set(withEmptyLists(v.Index(i)))
		}
		return list
	case reflect.Pointer:
		if !v.IsNil() {
			target := reflect.New(v.Type().Elem())
			target.Elem().Set(withEmptyLists(v.Elem()))
			return target
		}
	case reflect.Struct:
		record := reflect.New(v.Type()).Elem()
		record.Set(v)
		for i := range v.NumField() {
			if field := record.Field(i); field.CanSet() {
				field.Set(withEmptyLists(field))
			}
		}
		return record
	default:
	}
	return v
}
