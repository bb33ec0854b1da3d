// Package names tests that no name which a program may rely on is lost.
package names

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/config"
	"torpor/internal/verify/rig"
)

const list = "testdata/names.txt"

var add = flag.Bool("add", false, "add this version's new names to "+list)

func TestMain(m *testing.M) { rig.Main(m) }

func TestEveryNameThatWasReleasedIsStillThere(t *testing.T) {
	text, err := os.ReadFile(list)
	rig.Must(t, err)
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	n := rig.Start(t, rig.Options{})
	present := slices.Concat(commands(n), routes(t, n), metrics(t))
	for _, name := range without(released, present) {
		t.Errorf("programs may rely on this, and it is gone: %s", name)
	}
	added := without(present, released)
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, added...))))
		rig.Must(t, os.WriteFile(list, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	} else if len(added) > 0 {
		t.Errorf("these become permanent; if they are well named, run: go test ./internal/verify/names -add\n%s", strings.Join(added, "\n"))
	}
}

func without(names, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

func TestEveryKeyThatWasReleasedIsStillRead(t *testing.T) {
	text, err := os.ReadFile("testdata/torpor.toml")
	rig.Must(t, err)
	_, err = config.Parse(text)
	rig.Must(t, err)
}
