//go:build full

package apps

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// documented is the first code block in language under a heading of docs/apps.md.
func documented(t *testing.T, heading, language string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "apps.md"))
	rig.Must(t, err)
	_, section, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, block, _ := strings.Cut(section, "\n```"+language+"\n")
	block, _, found := strings.Cut(block, "\n```")
	if !found {
		t.Fatalf("docs/apps.md has no %s block under %q", language, heading)
	}
	return block + "\n"
}

// documentedBuild is a new folder with the torpor.toml from under a heading.
func documentedBuild(t *testing.T, n *rig.Node, heading string) string {
	t.Helper()
	dir := rig.Dir(t)
	writeFile(t, filepath.Join(dir, "torpor.toml"), n.Marked(documented(t, heading, "toml")))
	return dir
}

// configure adds a top-level setting to a build's torpor.toml.
func configure(t *testing.T, build, setting string) {
	t.Helper()
	file := filepath.Join(build, "torpor.toml")
	config, err := os.ReadFile(file)
	rig.Must(t, err)
	writeFile(t, file, setting+"\n"+string(config))
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(path, []byte(text), 0o644))
}
