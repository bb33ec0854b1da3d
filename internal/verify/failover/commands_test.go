package failover

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func awaitLogged(t *testing.T, via *rig.Node, text string) {
	t.Helper()
	rig.Await(t, text+" in the log", func() bool { return strings.Contains(via.Try("logs", timed).Stdout, text) })
}

// commandRunning returns once a scheduled command has saved a line in the file "runs". The command goes on until finish.
func commandRunning(t *testing.T, leader, holder *rig.Node) (finish func()) {
	t.Helper()
	const script = `echo run >>"$DATA_DIR/runs"; echo $((1+1))nd; while [ -e ~/.cache/busy ]; do sleep 0.02; done`
	due := time.Now().UTC().Add(30 * time.Minute).Truncate(time.Minute)
	table := fmt.Sprintf("[[schedule]]\ncron = \"%d %d * * *\"\nrun = [\"sh\", \"-c\", %q]", due.Minute(), due.Hour(), script)
	leader.Run("deploy", leader.Folder(rig.App{Config: []string{table}}))
	leader.Run("host", "create", timed, "--app", "app", "--node", holder.Name)
	leader.Info(timed)
	finish = holder.SetSwitch(timed, "busy")
	leader.SetClock(due)
	awaitLogged(t, leader, "2nd")
	hasRunOnce(t, leader)
	return finish
}

func hasRunOnce(t *testing.T, via *rig.Node) {
	t.Helper()
	rig.Equal(t, "the runs", via.Run("exec", timed, "--", "cat", "${DATA_DIR}/runs"), "run\n")
}

func TestAScheduledCommandOutlivesTheLeaderAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", front)
	holder := c.Join("n2", everything)
	c.Join("n3", front)
	leader := c.Leader(holder)
	rig.Equal(t, "the leader", leader.Name, "n1")
	finish := commandRunning(t, leader, holder)

	leader.Kill()
	rig.Await(t, "another leader", func() bool { return c.Leader(holder) != leader })
	finish()
	awaitLogged(t, holder, " succeeded")
	hasRunOnce(t, holder)
}

func TestAScheduledCommandIsNotRepeatedAfterAFailover(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", front)
	leader, holder := c.Nodes[0], c.Join("n2", worker)
	other := c.Join("n3", worker)
	commandRunning(t, leader, holder)

	// The shell's node does not have the host.
	leader.Shell(timed).Type("stty size; exit 4\r").Expect("24 80").Exits(4)
	sh := leader.Shell(timed)
	holder.Kill()
	sh.Exits(1)
	awaitLogged(t, leader, "its end is not known")
	rig.Equal(t, "failures", other.Metric(`torpor_schedule_failures_total{kind="run"}`) > 0, true)
	hasRunOnce(t, leader)
}
