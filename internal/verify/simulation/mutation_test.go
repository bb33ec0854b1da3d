//go:build !race

package simulation

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// mutation is one edit to a file of package trust.
type mutation struct {
	name, file, old, broken string
	// first is a seed that caught the edit. The search begins there, to be quick for as long as it still does.
	first uint64
}

var mutations = []mutation{
	{"a wake resumes a copy of another epoch", "wake.go", "w.Local.Epoch != w.Source.Epoch || w.Local.Round", "w.Local.Round", 131},
	{"a recovery trusts a disk that lost power", "recovery.go", "case r.Rebooted:", "case false:", 8},
	{"a fetch prefers an earlier live epoch to the claim", "trust.go", "live.Epoch > claimed.Epoch", "live.Epoch != claimed.Epoch", 117},
}

// brokenPromise matches the report of a seed that loses or rolls back data.
var brokenPromise = regexp.MustCompile(`(at \S+: (?:lost write|old copy|two writers|stale read): .*)\s+replay it with: .* -seed (\d+)`)

func TestBreakingTheTrustDecisionBreaksAPromise(t *testing.T) {
	t.Parallel()
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-overlay="+m.overlay(t), "-run=EverySeed", ".",
				"-stop", "-seeds=1000", fmt.Sprint("-first=", m.first)).CombinedOutput()
			report := brokenPromise.FindStringSubmatch(string(output))
			if report == nil {
				t.Fatalf("no seed broke a promise (%v):\n%s", err, output)
			}
			seed, err := strconv.ParseUint(report[2], 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("seed %d, %s", seed, report[1])
			if _, err := Run(Options{Seed: seed}); err != nil {
				t.Errorf("seed %d fails without the edit too: %v", seed, err)
			}
		})
	}
}

// overlay writes an edited copy of the source file, and returns the path of a
// file that tells the go command to compile the copy in its place.
func (m mutation) overlay(t *testing.T) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shipped, err := filepath.Abs(filepath.Join("..", "..", "core", "trust", m.file))
	must(err)
	source, err := os.ReadFile(shipped)
	must(err)
	if count := strings.Count(string(source), m.old); count != 1 {
		t.Fatalf("%s has %q %d times, want once; update the mutation", m.file, m.old, count)
	}
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(edited, []byte(strings.Replace(string(source), m.old, m.broken, 1)), 0o600))
	text, err := json.Marshal(map[string]map[string]string{"Replace": {shipped: edited}})
	must(err)
	must(os.WriteFile(overlay, text, 0o600))
	return overlay
}
