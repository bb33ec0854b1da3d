package rig

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// OldVersion is the released commit that users upgrade from, and the version that OldRelease reports.
const OldVersion = "1b08b84"

const oldCommit = "1b08b848968913f89d7f9acfca0a02d95cf13159"

// OldRelease is the binary of the released commit, for Options.Binary. It has no failpoints.
// The first use builds it from the repository's history, which needs git, and keeps it in .tools.
func OldRelease(t testing.TB) string {
	t.Helper()
	program, err := oldRelease()
	Must(t, err)
	return program
}

var oldRelease = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	cached := filepath.Join(root, ".tools", "torpor-"+OldVersion)
	content, err := os.ReadFile(cached)
	if errors.Is(err, fs.ErrNotExist) {
		content, err = buildOldRelease(root, cached)
	}
	if err != nil {
		return "", err
	}
	// Other users may be unable to enter the checkout, so nodes run a copy.
	program := Shared("torpor-" + OldVersion)
	if err := WriteProgram(program, content); err != nil {
		return "", err
	}
	return program, os.Chmod(program, 0o755)
})

// buildOldRelease saves the binary at cached, and returns its content.
func buildOldRelease(root, cached string) ([]byte, error) {
	source := Shared("source-" + OldVersion)
	if err := extractCommit(root, oldCommit, source); err != nil {
		return nil, err
	}
	program, err := build(source, "./cmd/torpor", []string{"-buildvcs=false", "-ldflags=-s -w -X torpor/internal/serve/cli.stamp=" + OldVersion})
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(cached), 0o755); err != nil {
		return nil, err
	}
	// The file is renamed into place, so that another run never reads half of it.
	partial := fmt.Sprint(cached, ".", os.Getpid())
	if err := WriteProgram(partial, content); err != nil {
		return nil, err
	}
	return content, os.Rename(partial, cached)
}

func extractCommit(repository, commit, dir string) error {
	var stderr strings.Builder
	git := exec.Command("git", "archive", "--format=zip", "-0", commit)
	git.Dir, git.Stderr = repository, &stderr
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("read the commit %s from the history of %s: %w\n%sthis needs git and a full clone; in a shallow one, run: git fetch --unshallow",
			commit, repository, err, stderr.String())
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}
