//go:build !race

package replica

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// mutation is one edit that takes a proof out of a file of this package.
type mutation struct{ name, file, old, broken string }

var mutations = []mutation{
	{"every frame counts as seen", "follower.go", "!d.sawAll(l, progress)", "!d.sawAll(l, progress) && false"},
	{"every write to a main file counts as a checkpoint", "trace.go", "if t.strangers > 0 {", "if false {"},
	{"a log that has grown counts as appended to", "appended.go", "since += written - before.written[pid]", "since += 0"},
	{"a mapped file is not written back", "read.go", "if use.Mapped {", "if false {"},
}

func TestRemovingAProofFailsTheChecker(t *testing.T) {
	if os.Getenv("TORPOR_LONG") == "" {
		t.Skip("each mutation builds the tests anew; set TORPOR_LONG=1")
	}
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			mutant := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-overlay="+m.overlay(t), "-run=WithoutItsProof", ".")
			output, err := mutant.CombinedOutput()
			if !strings.Contains(string(output), notRestored) {
				t.Fatalf("the checker found nothing (%v):\n%s", err, output)
			}
		})
	}
}

// overlay returns the path of a file that tells the go command to compile an edited copy of the source.
func (m mutation) overlay(t *testing.T) string {
	t.Helper()
	shipped, err := filepath.Abs(m.file)
	check(t, err)
	source, err := os.ReadFile(shipped)
	check(t, err)
	if count := strings.Count(string(source), m.old); count != 1 {
		t.Fatalf("%s has %q %d times, want once; update the mutation", m.file, m.old, count)
	}
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(edited, []byte(strings.Replace(string(source), m.old, m.broken, 1)), 0o600))
	text, err := json.Marshal(map[string]map[string]string{"Replace": {shipped: edited}})
	check(t, err)
	check(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}
