package hostdir_test

import (
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/machine/hostdir"
)

func TestAHomeIsUnsavedOnlyInFormat1AndWithMoreThanACache(t *testing.T) {
	const format1 = "replica/state.json"
	for name, c := range map[string]struct {
		files   []string
		unsaved bool
	}{
		"no HOME":      {[]string{format1}, false},
		"only a cache": {[]string{format1, "scratch/home/.cache/page"}, false},
		"a setting":    {[]string{format1, "scratch/home/.cache/page", "scratch/home/.config/app"}, true},
		"format 2":     {[]string{"home/.config/app"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := hostdir.Dir(t.TempDir())
			for _, file := range c.files {
				path := filepath.Join(string(dir), file)
				if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, nil, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			before := dir.HasUnsavedHome()
			// The move alone saves nothing, so it must not change the answer.
			if err := dir.TakeInHome(); err != nil {
				t.Fatal(err)
			}
			if after := dir.HasUnsavedHome(); before != c.unsaved || after != c.unsaved {
				t.Fatalf("unsaved is %t before the move and %t after it, want %t", before, after, c.unsaved)
			}
		})
	}
}
