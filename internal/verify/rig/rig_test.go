package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

// complaints collects the failures that a check reports.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestASecondCopyOfTheAppIsNoticedAndLiveProcessesAreFound(t *testing.T) {
	heard := &complaints{TB: t}
	n := &Node{t: heard, id: filepath.Base(scratch), Data: Dir(t)}
	data := filepath.Join(n.Data, "hosts", "one", "data")
	Must(t, os.MkdirAll(data, 0o755))
	cmd := exec.Command(TestApp(t), "-listen=never")
	cmd.Env = []string{n.mark(), "TORPOR_HOST=a.localhost", "DATA_DIR=" + data}
	first := Spawn(t, cmd)
	Await(t, "the first copy to start", func() bool {
		journal, _ := os.ReadFile(filepath.Join(data, "journal"))
		return strings.Contains(string(journal), "start")
	})
	Equal(t, "the host's processes are found", slices.Equal(n.Processes("a.localhost"), []int{first.PID()}), true)
	Equal(t, "processes of another host", len(n.Processes("a.local")), 0)
	n.checkNoOverlap()
	Equal(t, "complaints about one copy", heard.text, "")

	Exec(cmd.Env, TestApp(t), "-listen=never").Exits(t, 1)
	n.checkNoOverlap()
	Contains(t, heard.text, "two copies")

	first.Kill()
	Equal(t, "processes after the kill", len(n.Processes("a.localhost")), 0)
}

func TestALeftoverCgroupIsReportedAndRemoved(t *testing.T) {
	group := newCgroup("verify-" + filepath.Base(scratch))
	if group == "" {
		t.Skip("this user cannot make a cgroup v2 here")
	}
	Must(t, os.Mkdir(filepath.Join(string(group), "forgotten"), 0o755))
	heard := &complaints{TB: t}
	group.remove(heard)
	Contains(t, heard.text, "forgotten")
	_, err := os.Stat(string(group))
	Equal(t, "the cgroup is gone", os.IsNotExist(err), true)
}
