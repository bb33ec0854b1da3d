package codec

import (
	"cmp"
	"encoding"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/state"
)

// filler gives each field a value of its own, so that a field that is dropped
// or crossed with another shows in a round trip.
type filler struct {
	t          *testing.T
	transition reflect.Type
	count      int
	// releasedOnly leaves the fields in addedFields zero.
	releasedOnly bool
	// bools counts the booleans met, and isTrue says which of them are set.
	bools  int
	isTrue func(nth int) bool
}

func (f *filler) fill(v reflect.Value) {
	f.count++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1_700_000_000, int64(f.count)).UTC()))
	case v.Type() == reflect.TypeFor[claim.Transition]():
		v.Set(f.make(f.transition))
	case v.Type() == reflect.TypeFor[buildid.ID](), v.Type() == reflect.TypeFor[buildid.Start]():
		if err := v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(fmt.Appendf(nil, "é%d", f.count)); err != nil {
			f.t.Fatal(err)
		}
	case v.Type() == reflect.TypeFor[claim.Claim]():
		for _, field := range inReleasedOrder(flatFields(v.Type())) {
			if f.fills(v.Type(), field) {
				f.fill(v.FieldByIndex(field.Index))
			}
		}
	case v.CanInt():
		v.SetInt(int64(f.count) + 1<<(v.Type().Bits()-2))
	case v.CanUint():
		v.SetUint(uint64(f.count) + 1<<(v.Type().Bits()-1))
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprintf("é%d", f.count))
	case v.Kind() == reflect.Bool:
		f.bools++
		v.SetBool(f.isTrue(f.bools))
	case v.Kind() == reflect.Pointer:
		v.Set(f.make(v.Type().Elem()).Addr())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.Append(v, f.make(v.Type().Elem()), f.make(v.Type().Elem())))
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			v.SetMapIndex(f.make(v.Type().Key()), f.make(v.Type().Elem()))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if f.fills(v.Type(), v.Type().Field(i)) {
				f.fill(v.Field(i))
			}
		}
	default:
		f.t.Fatalf("teach the filler to make a %s", v.Type())
	}
}

func (f *filler) fills(of reflect.Type, field reflect.StructField) bool {
	return !f.releasedOnly || !slices.Contains(addedFields[of], field.Name)
}

// addedFields has the fields that the release lacks. Without them, a full value must have the bytes that the release gave it.
var addedFields = map[reflect.Type][]string{
	reflect.TypeFor[config.Data]():      {"Trailing", "Standby"},
	reflect.TypeFor[claim.Claim]():      {"Standby", "Labels", "Settings"},
	reflect.TypeFor[state.Meta]():       {"FormerLedgers"},
	reflect.TypeFor[state.CreateHost](): {"Env", "Aliases", "Labels", "Settings", "Good", "BoundTo", "Pin", "Hold"},
	reflect.TypeFor[state.SetEnv]():     {"NewApp"},
}

// releasedOrder is the order in which a claim's fields got the values that testdata/format.txt has.
var releasedOrder = strings.Fields(`Name App Incarnation Aliases Serial Version Region Holder Good GoodEnv GoodRevision Trial Last
	BoundTo Return Pin Permit Hold Released Restarts Exhausted Used Source Attempt AttemptID GivenUp Stopped Env EnvRevision EnvError
	Fence Transition Duties Visited Lost CreateKey CreatedAt`)

// inReleasedOrder puts later fields last.
func inReleasedOrder(fields []reflect.StructField) []reflect.StructField {
	place := func(field reflect.StructField) uint { return uint(slices.Index(releasedOrder, field.Name)) }
	slices.SortStableFunc(fields, func(a, b reflect.StructField) int { return cmp.Compare(place(a), place(b)) })
	return fields
}

func (f *filler) make(of reflect.Type) reflect.Value {
	v := reflect.New(of).Elem()
	f.fill(v)
	return v
}

// samples returns full values of a type: with each transition, and each boolean set alone.
func samples[I any](t *testing.T, of reflect.Type) []I {
	var all []I
	for _, transition := range transitions {
		for onlyTrue, bools := 0, 0; onlyTrue <= bools; onlyTrue++ {
			f := filler{t: t, transition: transition, isTrue: func(nth int) bool { return onlyTrue == 0 || onlyTrue == nth }}
			all = append(all, f.make(of).Interface().(I))
			bools = f.bools
		}
	}
	return all
}

// typesWithMethod reads a core package's source, since reflection cannot list
// the implementations of an interface.
func typesWithMethod(t *testing.T, pkg, method string) []string {
	paths, err := filepath.Glob(filepath.Join("../../core", pkg, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Recv != nil && fn.Name.Name == method {
				receiver := fn.Recv.List[0].Type
				if pointer, ok := receiver.(*ast.StarExpr); ok {
					receiver = pointer.X
				}
				names = append(names, receiver.(*ast.Ident).Name)
			}
		}
	}
	slices.Sort(names)
	return names
}
