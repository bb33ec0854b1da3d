package names

import (
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzRequestsAndOperatorsAgreeOnOneStableName(f *testing.F) {
	for spelling := range spellings {
		f.Add(spelling)
	}
	f.Add("xn--" + strings.Repeat("\u0080", 500))
	f.Fuzz(func(t *testing.T, spelling string) {
		name, err := Host(spelling)
		if got, ok := FromRequest(spelling); got != name || ok != (err == nil) {
			t.Fatalf("FromRequest = %q, but Host = %q, %v", got, name, err)
		}
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			return
		}
		if len(name) > maxHost || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") != "" {
			t.Fatalf("%q is not a name that DNS can carry", name)
		}
		unicode, _ := browserProfile.ToUnicode(name)
		for _, other := range []string{name, strings.ToUpper(name), name + ".", name + ".:443", unicode} {
			if again, err := Host(other); again != name {
				t.Fatalf("%q is a spelling of %q, but becomes %q, %v", other, name, again, err)
			}
		}
	})
}

func FuzzAnAppsNameIsTwoSafeLabels(f *testing.F) {
	for _, spelling := range []string{"notes", "acme/my_app-2", "default/default", "../a", "A"} {
		f.Add(spelling)
	}
	f.Fuzz(func(t *testing.T, spelling string) {
		app, err := App(spelling)
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			return
		}
		if again, _ := App(ShortApp(app)); again != app || app != spelling && ShortApp(app) != spelling {
			t.Fatalf("%q becomes %q, and then %q", spelling, app, again)
		}
		if strings.Trim(app, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "/" {
			t.Fatalf("%q is not safe in a path or a URL", app)
		}
	})
}
