// Package rig runs the real torpor binary for black-box tests and benchmarks.
// It reaches a node only as a user can: by flags, signals, the CLI and HTTP.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Root is the folder that contains the project's go.mod.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	Must(t, err)
	return root
}

// Tool is an outside program that "make test-full" has put in .tools.
func Tool(t testing.TB, name string) string {
	t.Helper()
	tool := filepath.Join(Root(t), ".tools", name)
	if _, err := os.Stat(tool); err != nil {
		t.Fatalf("%v; \"make test-full\" fetches it", err)
	}
	return tool
}

// Torpor is the binary with failpoints. It has the race detector if the test has.
func Torpor(t testing.TB) string {
	t.Helper()
	if raceDetector {
		// These are the Makefile's flags, so that nothing is compiled twice.
		return Program(t, "./cmd/torpor", "-tags=failpoints", "-race",
			"-gcflags=modernc.org/sqlite/lib=-race=false", "-gcflags=modernc.org/libc/...=-race=false")
	}
	return Program(t, "./cmd/torpor", "-tags=failpoints")
}

// Production is today's binary as users get it, without failpoints.
func Production(t testing.TB) string {
	t.Helper()
	return Program(t, "./cmd/torpor")
}

var programs sync.Map // a build's arguments → func() (string, error)

// Program builds a main package of this module, once per run.
func Program(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	root := Root(t)
	once, _ := programs.LoadOrStore(fmt.Sprint(pkg, flags), sync.OnceValues(func() (string, error) {
		return build(root, pkg, flags)
	}))
	program, err := once.(func() (string, error))()
	Must(t, err)
	return program
}

func build(root, pkg string, flags []string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "bin")
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, path.Base(pkg))
	// Without debug tables a program links and uploads faster; stack traces keep their names.
	args := []string{"build", "-ldflags=-s -w", "-o", program}
	cgo := "CGO_ENABLED=0"
	for _, flag := range flags {
		args = append(args, flag)
		if flag == "-race" {
			cgo = "CGO_ENABLED=1"
		}
	}
	cmd := exec.Command("go", append(args, pkg)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return program, os.Chmod(program, 0o755)
}
