package failover

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func awaitLogged(t *testing.T, via *rig.Node, text string) {
	t.Helper()
	rig.Await(t, text+" in the log", func() bool { return strings.Contains(via.Try("logs", timed).Stdout, text) })
}

// commandRunning returns once a scheduled command has saved a line in the file "runs". The command goes on until finish,
// and adds another line at a SIGTERM.
func commandRunning(t *testing.T, c *rig.Cluster, holder *rig.Node) (finish func()) {
	t.Helper()
	const script = `trap 'echo ended >>"$DATA_DIR/runs"; exit' TERM; echo run >>"$DATA_DIR/runs"; echo $((1+1))nd; while [ -e ~/.cache/busy ]; do sleep 0.02; done`
	due := time.Now().UTC().Add(30 * time.Minute).Truncate(time.Minute)
	table := fmt.Sprintf("[[schedule]]\ncron = \"%d %d * * *\"\nrun = [\"sh\", \"-c\", %q]", due.Minute(), due.Hour(), script)
	via := c.Nodes[0]
	via.Run("deploy", via.Folder(rig.App{Config: []string{table}}))
	via.Run("host", "create", timed, "--app", "app", "--node", holder.Name)
	via.Info(timed)
	finish = holder.SetSwitch(timed, "busy")
	// Any of them may lead by now.
	for _, n := range c.Nodes {
		if n != holder {
			n.SetClock(due)
		}
	}
	awaitLogged(t, via, "2nd")
	hasRunOnce(t, via)
	return finish
}

func hasRunOnce(t *testing.T, via *rig.Node) {
	t.Helper()
	rig.Equal(t, "the runs", via.Run("exec", timed, "--", "cat", "${DATA_DIR}/runs"), "run\n")
}

func TestAScheduledCommandOutlivesTheLeaderAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", front)
	c.Join("n2", front)
	c.Join("n3", front)
	holder := c.Join("n4", worker)
	finish := commandRunning(t, c, holder)

	leader := c.Leader(holder)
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
	commandRunning(t, c, holder)

	// The shell's node does not have the host.
	leader.Shell(timed).Type("stty size; exit 4\r").Expect("24 80").Exits(4)
	sh := leader.Shell(timed)
	holder.Kill()
	sh.Exits(1)
	awaitLogged(t, leader, "its end is not known")
	rig.Equal(t, "failures", other.Metric(`torpor_schedule_failures_total{kind="run"}`) > 0, true)
	hasRunOnce(t, leader)
}

func TestAMoveEndsAScheduledCommandAndAShellAndTakesTheirLastWrites(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", everything)
	other, holder := c.Nodes[0], c.Join("n2", worker)
	commandRunning(t, c, holder)
	sh := other.Shell(timed).Type(`echo typed >>"$DATA_DIR/runs"; echo $((2+1))rd` + "\r").Expect("3rd")
	before := other.Processes(timed)
	rig.Equal(t, "the app, the command and the shell run", len(before) >= 3, true)

	other.Run("host", "move", timed, "--node", other.Name)
	sh.Exits(1)
	left := slices.DeleteFunc(other.Processes(timed), func(pid int) bool { return !slices.Contains(before, pid) })
	rig.Equal(t, "processes from before the move", len(left), 0)
	rig.Await(t, "the firing to end", func() bool { return other.Metric("torpor_cluster_scheduled_calls") == 0 })
	runs := other.Run("exec", timed, "--", "cat", "${DATA_DIR}/runs")
	// The command and the stop each send a SIGTERM.
	rig.Equal(t, "the runs", strings.Join(slices.Compact(strings.Fields(runs)), " "), "run typed ended")
	rig.Equal(t, "the starts", strings.Count(runs, "run"), 1)
}
