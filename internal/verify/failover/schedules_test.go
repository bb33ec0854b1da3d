package failover

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const timed = "timed.localhost"

// scheduled leaves a host asleep on a node, with the row "before". Its app is called daily at due, which is half an hour away.
func scheduled(t *testing.T, via, on *rig.Node) (due time.Time) {
	t.Helper()
	due = time.Now().UTC().Add(30 * time.Minute).Truncate(time.Minute)
	table := fmt.Sprintf("[[schedule]]\ncron = \"%d %d * * *\"\npath = \"/tick\"", due.Minute(), due.Hour())
	via.Run("deploy", via.Folder(rig.App{Config: []string{table}}))
	via.Run("host", "create", timed, "--app", "app", "--node", on.Name)
	via.Post(timed, "/rows", "before").Is(t, http.StatusOK)
	via.Run("host", "sleep", timed)
	return due
}

// awaitCalls checks the rows once there have been as many calls.
func awaitCalls(t *testing.T, via *rig.Node, due time.Time, calls int) {
	t.Helper()
	var rows string
	rig.Await(t, "the scheduled calls", func() bool {
		reply := via.Get(timed, "/rows")
		rows = reply.Body
		return reply.Status == http.StatusOK && len(strings.Fields(rows)) > calls
	})
	rig.Equal(t, "the rows", rows, "before"+strings.Repeat(" "+due.Format(time.RFC3339), calls))
}

func TestAScheduledWakeFiresAfterItsSleepingHostsNodeHasDied(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", front)
	leader, holder, other := c.Nodes[0], c.Join("n2", worker), c.Join("n3", worker)
	due := scheduled(t, leader, holder)

	holder.Kill()
	leader.SetClock(due)
	// No request is sent until it is awake, so only the schedule can have woken it.
	leader.AwaitHost(timed, "awake on the other node", func(h wire.Host) bool { return h.Node == other.Name && h.State == "awake" })
	awaitCalls(t, leader, due, 1)
}

func TestAScheduledCallIsRepeatedIfTheLeaderDiesBeforeNotingIt(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", front)
	holder := c.Join("n2", everything)
	c.Join("n3", front)
	due := scheduled(t, holder, holder)
	leader := c.Leader(holder)
	rig.Equal(t, "the leader", leader.Name, "n1")

	leader.Failpoint("schedule-called", timed)
	leader.SetClock(due)
	leader.AwaitFailpoint("schedule-called", timed)
	awaitCalls(t, holder, due, 1)
	leader.Kill()
	awaitCalls(t, holder, due, 2)
}
