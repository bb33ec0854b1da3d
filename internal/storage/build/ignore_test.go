package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func leftOutOf(s *Source) string {
	var paths []string
	for _, left := range s.LeftOut {
		if _, listed := s.manifest.Files[left.Path]; !listed {
			paths = append(paths, left.Path)
		}
	}
	return strings.Join(paths, " ")
}

func TestWhatIsLeftOut(t *testing.T) {
	const private = ".env .env.local .git lib/.env lib/.git"
	for _, c := range []struct{ torporignore, dockerignore, want string }{
		{"", "", private},
		{"", "logs", private + " logs"},
		{"# nothing", "logs", private},
		{"\ufeff/logs/\r\n", "", private + " logs"},
		{"\xff\xfe#\x00\r\x00l\x00o\x00g\x00s\x00", "", private + " logs"},
		{"logs\n!logs/keep", "", private + " logs/a.log"},
		{"**/*.log\n*.toml", "", private + " logs/a.log"},
		{"!.env\n!**/.git", "", ".env.local .git lib/.env"},
		{"*\n!app\n!lib", "", ".env .env.example .env.local .git .gitignore .torporignore lib/.env lib/.git logs python venv"},
	} {
		enterSample(t)
		for _, name := range strings.Fields(".env .env.local .env.example .git/HEAD lib/.env lib/.git/HEAD logs/a.log logs/keep venv/.env/bin") {
			must(t, os.MkdirAll(filepath.Dir(name), 0o755), write(name, "x"))
		}
		for name, text := range map[string]string{ignoreFile: c.torporignore, ".dockerignore": c.dockerignore, ".gitignore": "app"} {
			if text != "" {
				must(t, write(name, text))
			}
		}
		if got := leftOutOf(scanHere(t)); got != c.want {
			t.Errorf("%q and %q leave out\n%s, want\n%s", c.torporignore, c.dockerignore, got, c.want)
		}
	}
}

func TestAnIgnoreFileThatCannotWorkIsExplained(t *testing.T) {
	for text, want := range map[string]string{"app": "left out by .dockerignore", "[a": "not a valid pattern", "!": "not a valid pattern", "a\x00": "UTF-8"} {
		enterSample(t)
		must(t, write(".dockerignore", text))
		_, err := Scan(".")
		wantFault(t, err, fault.InvalidBuild, want)
	}
}

func TestAnImageInTheFolderIsNotAlsoSentAsFiles(t *testing.T) {
	enterSample(t)
	here, err := os.Getwd()
	must(t, err, write("torpor.toml", "name = 'notes'\nimage = 'oci:./lib:v1'"))
	t.Chdir(t.TempDir())
	s, err := Scan(here)
	must(t, err)
	if ref := s.ImageRef(); ref != (ImageRef{OCILayout, here + "/lib", "v1"}) || leftOutOf(s) != "lib" || s.Files != 3 {
		t.Errorf("got %+v, and %d files without %s", ref, s.Files, leftOutOf(s))
	}
	s, err = ScanWith(here, config.Overrides{Name: "staging", Image: "wiki:1", Port: 81})
	must(t, err)
	if c := s.Config; c.Name != "default/staging" || c.Port != 81 || s.ImageRef().Name != "wiki:1" || leftOutOf(s) != "" {
		t.Errorf("got %+v", c)
	}
}

func FuzzAnIgnoreFileIsRefusedOrKeepsTheConfigurationAndDropsTheRepository(f *testing.F) {
	f.Add([]byte("*\n!a/**/b\n[a-c]?\\*"), "a/x/b")
	f.Add([]byte("\xff\xfe!\x00.\x00g\x00i\x00t\x00"), ".env")
	f.Fuzz(func(t *testing.T, text []byte, name string) {
		filter, err := parseFilter(ignoreFile, text)
		if err != nil {
			fuzzing.Refusal(t, err, fault.InvalidBuild)
			return
		}
		_, anyErr := filter.leavesOut(name, false)
		toml, tomlErr := filter.leavesOut(config.FileName, false)
		git, gitErr := filter.leavesOut(".git", true)
		must(t, anyErr, tomlErr, gitErr)
		if toml != "" || git == "" || filter.hasExceptionsIn(".git") {
			t.Fatalf("torpor.toml is left out by %q, and .git by %q", toml, git)
		}
	})
}
