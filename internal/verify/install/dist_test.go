//go:build full

package install

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	version     = "v1.2.3-rc1"
	archiveName = "torpor_1.2.3-rc1_linux_" + runtime.GOARCH + ".tar.gz"
	debName     = "torpor_1.2.3-rc1_" + runtime.GOARCH + ".deb"
)

// makeDist builds for this machine alone, and without -trimpath, so that it compiles nothing that the other tests have not.
func makeDist(root, dir string, settings ...string) error {
	cmd := exec.Command("make", append([]string{"-C", root, "dist", "DIST=" + dir, "PLATFORMS=linux/" + runtime.GOARCH, "BUILD_FLAGS="}, settings...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make dist: %w\n%s", err, out)
	}
	return nil
}

var release struct {
	once sync.Once
	err  error
}

// released returns the path of one of the files that "make dist" writes.
func released(t *testing.T, name string) string {
	t.Helper()
	root, dir := rig.Root(t), rig.Shared("dist")
	release.once.Do(func() { release.err = makeDist(root, dir, "VERSION="+version) })
	rig.Must(t, release.err)
	return filepath.Join(dir, name)
}

// output runs a program that must succeed.
func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	return rig.Exec(append(os.Environ(), "LC_ALL=C"), program, args...).Exits(t, 0).Text()
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return string(text)
}

func TestTheArchiveHasAStaticStampedProgramAndTheSumsMatch(t *testing.T) {
	t.Parallel()
	sums := output(t, "env", "-C", released(t, ""), "sha256sum", "--check", "--strict", "SHA256SUMS")
	rig.Contains(t, sums, archiveName+": OK", debName+": OK")

	dir := rig.Dir(t)
	output(t, "tar", "-xzf", released(t, archiveName), "-C", dir)
	rig.Contains(t, read(t, dir, "systemd/torpor.service"), "Type=notify")
	rig.Contains(t, read(t, dir, "completions/torpor.zsh"), "#compdef torpor")
	rig.Contains(t, read(t, dir, "docs/install.md"), "# Installing")

	program := filepath.Join(dir, "torpor")
	about := rig.Decode[map[string]string](t, output(t, program, "version", "--json"))
	rig.Equal(t, "the version", about["version"], version)
	file, err := elf.Open(program)
	rig.Must(t, err)
	defer func() { _ = file.Close() }()
	rig.Equal(t, "it needs a loader", file.Section(".interp") != nil, false)
}

func TestABadSettingIsNamedAndLeavesTheLastReleaseAlone(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.Must(t, os.WriteFile(filepath.Join(dir, archiveName), []byte("kept"), 0o644))
	for _, setting := range []string{"VERSION=1.0 beta", "PLATFORMS=windows/amd64"} {
		_, value, _ := strings.Cut(setting, "=")
		rig.Contains(t, fmt.Sprint(makeDist(rig.Root(t), dir, setting)), value+" is not")
	}
	rig.Equal(t, "the last archive", read(t, dir, archiveName), "kept")
}
