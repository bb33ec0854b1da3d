//go:build guest

package guest

import (
	"os/exec"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// swapTests begins the names of the tests of the package inside that need the spare disk and the real apps.
const swapTests = "TestSwap"

func TestHibernationInAGuestWithSwap(t *testing.T) {
	files := map[string]string{
		"gitea":        rig.Tool(t, "gitea/bin/gitea"),
		"python":       rig.Tool(t, "django"),
		"node_modules": rig.Tool(t, "node-red/node_modules"),
		"django":       "internal/verify/apps/testdata/django",
		"apps.md":      "docs/apps.md",
	}
	// The base disk has the libraries of both.
	for _, program := range []string{"node", "git"} {
		path, err := exec.LookPath(program)
		rig.Must(t, err)
		files[program] = path
	}
	m := Start(t, Options{Cores: 1, MemoryMiB: 768, SpareMiB: 4096, Payload: Payload{
		Programs:   []string{"./internal/verify/guest/shellapp"},
		Tests:      []string{"./internal/verify/guest/inside"},
		Files:      files,
		Failpoints: true,
	}})
	m.Run(t, "ln -s /payload/node /payload/git /usr/local/bin")
	m.Run(t, "mkdir "+Failpoints+" && echo TORPOR_FAILPOINTS="+Failpoints+" >>/etc/torpor/torpor.env")
	m.Run(t, "uname -r && systemctl enable --now torpor")
	for name := range strings.FieldsSeq(m.Run(t, "./inside.test -test.list=^"+swapTests)) {
		t.Run(strings.TrimPrefix(name, swapTests), func(t *testing.T) { m.Test(t, "inside.test", "^"+name+"$") })
	}
}
