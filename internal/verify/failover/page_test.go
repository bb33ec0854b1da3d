package failover

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// step is one line of a code block in docs/runbook.md.
type step struct{ command, machine string }

// runbook returns the steps under each heading that has any.
func runbook(t *testing.T) map[string][]step {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "runbook.md"))
	rig.Must(t, err)
	steps, heading, inBlock := map[string][]step{}, "", false
	for line := range strings.Lines(string(page)) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "```"):
			inBlock = !inBlock
		case inBlock:
			command, machine, found := strings.Cut(line, "# on ")
			if !found {
				t.Fatalf("the step %q names no machine", line)
			}
			steps[heading] = append(steps[heading], step{strings.TrimSpace(command), machine})
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		}
	}
	return steps
}

// operator follows the runbook on a cluster.
type operator struct {
	*world
	// bin contains the installed torpor, and home is the folder in which commands run.
	bin, home string
	token     string
	// said is what the commands of the last section printed.
	said string
}

func newOperator(t *testing.T, roles string) *operator {
	t.Helper()
	o := &operator{bin: rig.Dir(t), home: rig.Dir(t)}
	binary := filepath.Join(o.bin, "torpor")
	rig.Mirror(t, rig.Torpor(t), binary)
	o.world = foundWith(t, rig.Options{Binary: binary}, roles, func(string) []string { return nil })
	return o
}

// follow runs the steps under a heading. Those for each machine run on the one given.
func (o *operator) follow(heading string, each *rig.Node) {
	o.t.Helper()
	o.said = ""
	for _, s := range runbook(o.t)[heading] {
		n := each
		if s.machine != "each" {
			n = o.Node(s.machine)
		}
		o.do(s.command, n)
	}
}

// do plays the service manager itself, and gives any other command to a shell.
func (o *operator) do(command string, n *rig.Node) {
	o.t.Helper()
	switch flags, serves := strings.CutPrefix(command, "torpor serve "); {
	case command == "systemctl stop torpor":
		n.Shutdown()
	case command == "systemctl start torpor":
		n.Restart()
	case command == "systemctl restart torpor":
		n.Shutdown()
		n.Restart()
	case serves:
		n.Launch(strings.Fields(o.shell(n, "echo "+flags).Stdout)...)
		n.AwaitReady()
	case strings.HasPrefix(command, "TOKEN="):
		o.token = o.shell(n, command+` && printf %s "$TOKEN"`).Stdout
	default:
		o.said += o.shell(n, command).Text()
	}
}

func (o *operator) shell(n *rig.Node, command string) rig.Result {
	o.t.Helper()
	env := append(n.ClientEnv(), "PATH="+o.bin+":"+os.Getenv("PATH"), "HOME="+o.home, "TORPOR_DATA="+n.Data, "TOKEN="+o.token)
	return rig.Exec(env, "sh", "-c", "cd && "+command).Exits(o.t, 0)
}
