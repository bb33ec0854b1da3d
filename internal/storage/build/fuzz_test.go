package build

import (
	"bytes"
	"maps"
	"os"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzABuildStaysInItsFolderAndIsWhatItsIDSays(f *testing.F) {
	for _, plan := range fuzzing.Plans {
		f.Add(plan, uint16(0o644))
	}
	const config = "name = 'a'\rrun = ['./bin/app']"
	f.Add("0 torpor.toml "+config+"\n0 real/app #!/bin/sh\n2 bin real", uint16(0o4755))
	f.Add("0 a/real "+config+"\n2 torpor.toml a/../a/real\n0 bin/app", uint16(0o755))
	f.Add("0 real "+config+"\n2 torpor.toml real/", uint16(0o755))
	f.Add("0 real "+config+"\n2 1 real\n2 2 1\n2 3 2\n2 4 3\n2 5 4\n2 6 5\n2 7 6\n2 8 7\n2 9 8\n2 torpor.toml 9", uint16(0o755))
	f.Fuzz(func(t *testing.T, plan string, mode uint16) {
		arena := fuzzing.NewArena(t)
		defer arena.Untouched(t)
		must(t, os.Mkdir(arena.Dir, 0o755))
		root, err := os.OpenRoot(arena.Dir)
		must(t, err)
		defer func() { _ = root.Close() }()

		told := Listing{}
		if err := told.unpack(root, bytes.NewReader(arena.Tar(plan, mode, 0)), DefaultLimits); err != nil {
			fuzzing.Refusal(t, err, fault.InvalidBuild)
			return
		}
		found := Listing{}
		must(t, found.list(arena.Dir, ".", &filter{}), found.hashFiles(arena.Dir))
		if !maps.Equal(found, told) {
			t.Fatalf("the ID covers %v, and the folder contains %v", told, found)
		}
		if _, err := (&Manifest{Files: told}).checkFolder(tree{folder: arena.Dir}.open, nil); err != nil {
			fuzzing.Refusal(t, err, fault.InvalidBuild, fault.InvalidConfig)
		}
	})
}
