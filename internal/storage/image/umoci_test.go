//go:build full

package image

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheTreeIsThatOfUmoci(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root unpacks with the image's owners")
	}
	ref, bundle := inLayout(t, tricky), filepath.Join(t.TempDir(), "bundle")
	if output, err := exec.Command("umoci", "unpack", "--image", strings.TrimPrefix(ref, "oci:")+":v1", bundle).CombinedOutput(); err != nil {
		t.Fatalf("umoci: %v\n%s", err, output)
	}
	source, err := load(t, ref, here)
	must(t, err)
	got, want := strings.Join(describe(t, install(t, source), true), "\n"), strings.Join(describe(t, filepath.Join(bundle, "rootfs"), true), "\n")
	if got != want {
		t.Errorf("the build has\n%s\n\numoci has\n%s", got, want)
	}
}
