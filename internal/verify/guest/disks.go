//go:build guest

package guest

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

//go:embed base.sh
var baseScript string

// Payload names what a guest finds in /payload, beside the .deb of this checkout. Each
// entry is a package, and the file has the last part of its path, with ".test" added for tests.
type Payload struct {
	Programs, Tests []string
	// Files maps a name in /payload to the file or folder of this machine that is copied there.
	Files map[string]string
	// Failpoints builds the .deb with them.
	Failpoints bool
}

// runScript runs each line that arrives on the second serial port as a command.
const runScript = `#!/bin/sh
exec </dev/ttyS1 2>&1
stty -echo -opost
cd /payload
echo "` + endMark + `0"
while read -r command; do
	sh -c "$command" </dev/null
	echo "` + endMark + `$?"
done
`

// base returns the folder with the kernel, the initrd and the disk. It is made once for each version of base.sh.
func base(t testing.TB) string {
	t.Helper()
	sum := sha256.Sum256([]byte(baseScript))
	dir := filepath.Join(rig.Root(t), ".tools", "guest", fmt.Sprintf("%x", sum[:6]))
	_, err := os.Stat(filepath.Join(dir, "disk"))
	if err != nil {
		t.Logf("making %s", dir)
		run(t, "internal/verify/guest/base.sh", dir)
	}
	return dir
}

// write builds the payload, and makes a disk of it.
func (p Payload) write(t testing.TB, disk string) {
	t.Helper()
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "run"), []byte(runScript), 0o755))
	flags := ""
	if p.Failpoints {
		flags = "-tags=failpoints"
	}
	run(t, "make", "dist", "DIST="+dir, "PLATFORMS=linux/amd64", "BUILD_FLAGS="+flags)
	for name, from := range p.Files {
		// Python's compiled files are valid only while their sources keep their times.
		run(t, "cp", "-RH", "--preserve=mode,timestamps", from, filepath.Join(dir, name))
	}
	for _, pkg := range p.Programs {
		run(t, "go", "build", "-tags=guest", "-ldflags=-s -w", "-o", dir, pkg)
	}
	for _, pkg := range p.Tests {
		run(t, "go", "test", "-c", "-vet=off", "-tags=guest", "-ldflags=-s -w", "-o", dir, pkg)
	}
	run(t, "chmod", "-R", "a+rX", dir)
	run(t, "mkfs.ext4", "-q", "-O", "^has_journal", "-d", dir, disk, "2G")
}

// run runs a program of this machine in the project's folder.
func run(t testing.TB, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = rig.Root(t)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=amd64")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
}
