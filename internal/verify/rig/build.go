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

// scratch holds this run's programs and folders. Every user can enter it,
// because nodes and apps run under other uids.
var scratch string

// Main is the TestMain of every package that uses the rig.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "torpor-"); err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
	code := m.Run()
	if err := RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		code = 1
	}
	os.Exit(code)
}

// Dir makes a folder that every user can enter, and removes it after the test.
func Dir(t testing.TB) string {
	t.Helper()
	if scratch == "" {
		t.Fatal("the package's TestMain must call rig.Main")
	}
	dir, err := os.MkdirTemp(scratch, "")
	Must(t, err)
	Must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { Must(t, RemoveAll(dir)) })
	return dir
}

// RemoveAll also removes read-only folders, such as a node's builds.
func RemoveAll(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // os.RemoveAll reports what stays in the way
		}
		return nil
	})
	return os.RemoveAll(dir)
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Root is the folder that holds the project's go.mod.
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

// Release is the binary as users get it.
func Release(t testing.TB) string {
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
		if args = append(args, flag); flag == "-race" {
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
