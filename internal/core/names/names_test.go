package names

import (
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

var spellings = map[string]string{
	"acme.localhost": "acme.localhost", "ACME.Localhost.:8080": "acme.localhost", "acme:": "acme",
	"Bücher.example": "xn--bcher-kva.example", "XN--BCHER-KVA.example.": "xn--bcher-kva.example",
	"bu\u0308cher。example": "xn--bcher-kva.example", "PR--1.example": "pr--1.example", "1.example": "1.example",
	"straße.example": "xn--strae-oqa.example",
}

func TestEverySpellingOfAHostHasOneForm(t *testing.T) {
	for spelling, want := range spellings {
		if got, err := Host(spelling); got != want {
			t.Errorf("Host(%q) = %q, %v; want %q", spelling, got, err, want)
		}
	}
}

func TestBadHostnamesNameTheCause(t *testing.T) {
	for spelling, want := range map[string]string{
		"": "empty", "a..b": "empty label", "a..": "empty label", "*.a": "wildcard", "https://a": "scheme",
		"a/b": "path", "a_b": "underscore", "a b": "' '", "a\n": `'\n'`, "-a.b": "hyphen", "a:http": "port",
		"10.0.0.1:80": "IP address", "[::1]:80": "IP address", "::1": "IP address", "\xff": "UTF-8",
		"xn--0.a": "international", strings.Repeat("a", 64): "label is too long", strings.Repeat("a.", 128): "too long",
	} {
		if _, err := Host(spelling); fault.CodeOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("Host(%q) = %v; want %q", spelling, err, want)
		}
	}
}

func TestPlainRequestsDoNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() { FromRequest("acme.localhost:8080") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAppNamesGetAnAccount(t *testing.T) {
	for spelling, want := range map[string]string{
		"notes": "default/notes", "acme/my_app-2": "acme/my_app-2",
		"": "", "/a": "", "a/": "", "a/b/c": "", "Notes": "", "-a": "", "..": "", strings.Repeat("a", 64): "",
	} {
		got, err := App(spelling)
		if got != want || (want == "") != (fault.CodeOf(err) == fault.Invalid) || want != "" && ShortApp(got) != spelling {
			t.Errorf("App(%q) = %q, %v; want %q", spelling, got, err, want)
		}
	}
}
