package process

import (
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/config"
)

// inTerminal returns what a script has shown. The terminal stays open until the test ends.
func inTerminal(t *testing.T, tree *Tree, script string) string {
	terminal := must(tree.OpenTerminal())
	t.Cleanup(terminal.Close)
	check(terminal.Resize(30, 100))
	check(terminal.Master.SetReadDeadline(time.Now().Add(timeout)))
	must(tree.Start(Command{Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + defaultPath}, Terminal: terminal}))
	terminal.Release()
	shown, _ := io.ReadAll(terminal.Master) // a terminal's output ends with an error
	return strings.TrimSpace(strings.ReplaceAll(string(shown), "\r\n", "\n"))
}

const usesItsTerminal = `stty size; echo controlling >/dev/tty; echo named >$(tty); echo reopened >/dev/stderr`

func TestATreeHasATerminalThatAnotherCannotOpen(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree, other := must(r.NewTree(spec(r, 1))), must(r.NewTree(spec(r, 2)))
		want(t, inTerminal(t, tree, usesItsTerminal), "30 100", "controlling", "named", "reopened")
		if r.caps.Sandboxed || r.caps.Landlock {
			name := inTerminal(t, tree, "tty")
			want(t, output(t, other, "(: <"+name+") || (: >>"+name+") || echo closed"), "closed")
		}
	})
}

func TestAnAppInASandboxMakesTerminalsOfItsOwn(t *testing.T) {
	r := sandboxed(t)
	want(t, output(t, must(r.NewTree(spec(r, 1))), "exec 3<>/dev/ptmx; chmod 600 /dev/pts/0 && ls /dev/pts"), "0", "ptmx")
}

func TestAnAppCannotTakeAllOfTheMachinesTerminals(t *testing.T) {
	r := sandboxed(t)
	// Each subshell keeps one open while those within it try for more.
	const script = `take() { [ $1 -gt 0 ] && (exec 3<>/dev/ptmx; echo taken; take $(($1 - 1)); true); }; take 100 2>/dev/null | wc -l`
	want(t, output(t, must(r.NewTree(spec(r, 1))), script), "64")
}

func TestAnImagesUserHasATerminal(t *testing.T) {
	r, _ := imageRunner(t)
	for _, uid := range []int{0, 33} {
		s := spec(r, 1)
		s.Image, s.Config.Image = r.opts.Dir+"/image", config.Image{Ref: "test", Architecture: runtime.GOARCH, UID: uid, GID: uid}
		tree := must(r.NewTree(s))
		want(t, inTerminal(t, tree, usesItsTerminal+"; tty"), "30 100", "controlling", "named", "reopened", "/dev/pts/0")
		must(tree.Stop(bounded(t), 0))
	}
}
