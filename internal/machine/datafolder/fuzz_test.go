package datafolder

import (
	"bytes"
	"maps"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzAnImportStaysInItsFolderAndSurvivesAnExport(f *testing.F) {
	for _, plan := range fuzzing.Plans {
		f.Add(plan, uint16(0o4644), int64(1_700_000_000))
	}
	f.Add(fuzzing.Plans[0], uint16(0), int64(1)<<40)
	f.Fuzz(func(t *testing.T, plan string, mode uint16, modified int64) {
		arena := fuzzing.NewArena(t)
		defer arena.Untouched(t)
		// Only root could read back what its owner may not.
		if err := Unpack(bytes.NewReader(arena.Tar(plan, mode|0o700, modified)), arena.Dir, Limits{}); err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			return
		}
		imported := tree(t, arena.Dir)
		if len(imported) == 0 {
			return
		}
		again := t.TempDir()
		must(t, Unpack(bytes.NewReader(packed(t, arena.Dir)), again, Limits{}))
		if got := tree(t, again); !maps.Equal(got, imported) {
			t.Fatalf("%q comes back as %q", imported, got)
		}
	})
}
