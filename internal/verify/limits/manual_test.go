package limits

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"torpor/internal/verify/rig"
)

func TestTheManualGivesEachLimitsDefault(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "limits.md"))
	rig.Must(t, err)
	help := rig.Exec(nil, rig.Production(t), "serve", "--help").Exits(t, 0).Stdout
	// Go writes a minute as 1m0s.
	zeros := regexp.MustCompile(`([hm])(0m)?0s$`)
	limits := regexp.MustCompile(`(?m)^ +(--(?:max|min)-\S+|--\w+-timeout) .*\(default ([^:)]+)\)$`).FindAllStringSubmatch(help, -1)
	for _, limit := range limits {
		rig.Contains(t, string(page), "| `"+limit[1]+"` | `"+zeros.ReplaceAllString(limit[2], "$1")+"` |")
	}
	if len(limits) < 19 {
		t.Errorf("only %d limits with a default were found in:\n%s", len(limits), help)
	}
}
