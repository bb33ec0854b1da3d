//go:build full

package install

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"torpor/internal/verify/rig"
)

// longestCommand allows for a compiler on a busy machine.
const longestCommand = 8 * time.Minute

// terminal is a shell of a machine's user. The first command that fails ends it.
type terminal struct {
	*machine
	shell   *rig.Process
	keys    io.Writer
	scripts string
	typed   int
	// shown is how much had been printed before the last command.
	shown int
}

func (m *machine) open(capabilities ...uintptr) *terminal {
	m.visit()
	goCommand, err := exec.LookPath("go")
	rig.Must(m.t, err)
	mark := "VERIFY_TERMINAL=" + rig.Dir(m.t)
	cmd := exec.Command("bash", "-e")
	cmd.Dir, cmd.Env = m.home, append([]string{"HOME=" + m.home, "PATH=/usr/bin:/bin:" + filepath.Dir(goCommand), mark}, m.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: rig.Nobody, Gid: rig.Nobody}, AmbientCaps: capabilities}
	keys, err := cmd.StdinPipe()
	rig.Must(m.t, err)
	term := &terminal{machine: m, shell: rig.Spawn(m.t, cmd), keys: keys, scripts: rig.Dir(m.t)}
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Logf("a terminal on %s:\n%s%s", m.name, term.shell.Stdout.String(), term.shell.Stderr.String())
		}
		// Nodes that are ending together cannot hand their hosts over, and would wait for that.
		for _, pid := range rig.WithEnv(m.t, mark) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have exited since
		}
		rig.Await(m.t, "the apps to end", func() bool { return !m.runsApps() })
	})
	term.run("trap : INT")
	return term
}

func (m *machine) runsApps() bool {
	homes, _ := filepath.Glob(filepath.Join(m.home, ".local/state/torpor/hosts/*/home")) // the pattern is well formed
	for _, home := range homes {
		if len(rig.WithEnv(m.t, "HOME="+home)) > 0 {
			return true
		}
	}
	return false
}

// start types commands, and does not wait for them.
func (term *terminal) start(commands string) {
	term.typed, term.shown = term.typed+1, len(term.shell.Stdout.String())
	script := filepath.Join(term.scripts, fmt.Sprint(term.typed))
	rig.Must(term.t, os.WriteFile(script, []byte(commands), 0o644))
	_, err := fmt.Fprintf(term.keys, "source %s </dev/null; echo '%s'\n", script, term.prompt())
	rig.Must(term.t, err)
}

func (term *terminal) prompt() string { return fmt.Sprintf("[prompt %d]", term.typed) }

// await returns what the last commands printed before text.
func (term *terminal) await(text string) string {
	term.t.Helper()
	for deadline := time.Now().Add(longestCommand); ; time.Sleep(20 * time.Millisecond) {
		alive := term.shell.Running()
		if before, _, found := strings.Cut(term.shell.Stdout.String()[term.shown:], text); found {
			return before
		}
		if !alive || time.Now().After(deadline) {
			term.t.Fatalf("on %s, this did not end well:\n%s", term.name, read(term.t, term.scripts, fmt.Sprint(term.typed)))
		}
	}
}

func (term *terminal) run(commands string) string {
	term.t.Helper()
	term.start(commands)
	return term.await(term.prompt())
}

// signal reaches the shell and all that it has started.
func (term *terminal) signal(sig syscall.Signal) {
	rig.Must(term.t, syscall.Kill(-term.shell.PID(), sig))
}
