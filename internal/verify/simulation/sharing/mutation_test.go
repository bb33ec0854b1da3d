//go:build !race

package sharing

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var allMutations = flag.Bool("all-mutations", false, "also remove the safeguards of a move and of a new epoch on the holder")

// mutation is one edit to a shipped file, whose path is relative to internal.
type mutation struct {
	name, file, old, broken string
	// first is a seed that caught the edit. The search begins there, to be quick for as long as it still does.
	first uint64
}

var orderings = []mutation{
	{"a new epoch shares an older point", "storage/history/find.go", "if err != nil || all.listed.containAll(point.objects()) != nil {",
		`older := point.Position
		older.Round--
		if loaded, err := h.Load(ctx, older); err == nil {
			point, loaded.shareable = loaded, true
		}
		if err != nil || all.listed.containAll(point.objects()) != nil {`, 32},
	{"only its own epoch keeps an object", "storage/history/sweep.go", "used[named.key] = named", "if named.epoch == o.epoch { used[named.key] = named }", 12},
}

var safeguards = []mutation{
	{"the old holder deletes during a move", "core/trust/delete.go", "return transition.Phase == claim.Staging", `return transition.Phase != ""`, 98},
	{"an epoch that began during a tidy is overlooked", "storage/history/tidy.go", "err = t.noteNewEpochs(ctx, d)", "", 93},
}

var lostData = regexp.MustCompile(`(at step \d+: lost data: .*)\s+replay it with: .* -first (\d+)`)

func TestRemovingAnOrderingLosesData(t *testing.T) {
	mutations := orderings
	if *allMutations {
		mutations = append(mutations, safeguards...)
	}
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-overlay="+m.overlay(t), "-run=EverySeed", ".",
				"-seeds=1000", fmt.Sprint("-first=", m.first)).CombinedOutput()
			report := lostData.FindStringSubmatch(string(output))
			if report == nil {
				t.Fatalf("no seed lost data (%v):\n%s", err, output)
			}
			seed, err := strconv.ParseUint(report[2], 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("seed %d, %s", seed, report[1])
			if err := play(t, seed, map[string]int{}); err != nil {
				t.Errorf("seed %d fails without the edit too: %v", seed, err)
			}
		})
	}
}

// overlay writes an edited copy of the source file, and returns the path of a
// file that tells the go command to compile the copy in its place.
func (m mutation) overlay(t *testing.T) string {
	t.Helper()
	shipped, err := filepath.Abs(filepath.Join("..", "..", "..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(shipped)
	if count := strings.Count(string(source), m.old); count != 1 {
		t.Fatalf("%s has %q %d times, want once (%v); update the mutation", m.file, m.old, count, err)
	}
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {shipped: edited}})
	err = errors.Join(err, os.WriteFile(edited, []byte(strings.Replace(string(source), m.old, m.broken, 1)), 0o600), os.WriteFile(overlay, text, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
